// The URL's fragment holds the view and its filters, as in "#events?name=Ada", so that both outlast
// a reload and the Back button.

import { buildQuery } from "./api.js";
import { createStore } from "./store.js";

function parseFragment() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { view, filters: Object.fromEntries(new URLSearchParams(query)) };
}

const locationStore = createStore(parseFragment());
addEventListener("hashchange", () => locationStore.setValue(parseFragment()));

// Returns `{ view, filters }`.
export const useLocation = locationStore.useValue;

// Merges `changes` into the current view's filters, without adding an entry to the history.
export function updateFilters(changes) {
  const { view, filters } = locationStore.getValue();
  const query = String(buildQuery({ ...filters, ...changes }));
  history.replaceState(null, "", query ? `#${view}?${query}` : `#${view}`);
  locationStore.setValue(parseFragment());
}
