import { useLayoutEffect, useState } from "../vendor/htm-preact.js";

// Returns an observable value. A component that calls `useValue` renders again after each `setValue`.
export function createStore(initialValue) {
  const listeners = new Set();
  let value = initialValue;
  return {
    getValue: () => value,
    setValue(newValue) {
      value = newValue;
      for (const listener of listeners) listener({}); // A new object always counts as a change of state.
    },
    useValue() {
      const [, forceRender] = useState();
      useLayoutEffect(() => {
        listeners.add(forceRender);
        return () => listeners.delete(forceRender);
      }, []);
      return value;
    },
  };
}
