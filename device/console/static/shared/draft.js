// Unsaved edits to a record that another administrator may be changing at the same time.

import { useState } from "../vendor/htm-preact.js";

const normaliseValue = (value) => (Array.isArray(value) ? value.toSorted() : String(value ?? ""));
const isSameValue = (first, second) => JSON.stringify(normaliseValue(first)) === JSON.stringify(normaliseValue(second));

// Returns the result of an edit from `base` to `value`, for a field that now holds `current`.
// In a list, only the items that the edit added or removed differ from `current`.
function rebaseEdit({ base, value }, current) {
  if (![base, value, current].every(Array.isArray)) return value;
  const added = value.filter((item) => !base.includes(item));
  const removed = base.filter((item) => !value.includes(item));
  return [...new Set([...current, ...added])].filter((item) => !removed.includes(item));
}

// Returns `{ draft, bindField }`. `draft` holds only the fields that differ from `record`, and the
// others keep following it. `bindField(name)` returns the `value` and `onChange` of one field.
export function useDraft(record = {}) {
  const [edits, setEdits] = useState({});
  const draft = Object.fromEntries(
    Object.entries(edits)
      .filter(([, { base, value }]) => !isSameValue(base, value))
      .map(([name, edit]) => [name, rebaseEdit(edit, record[name])]),
  );
  const bindField = (name) => ({
    value: { ...record, ...draft }[name],
    onChange: (value) => setEdits((previousEdits) => ({ ...previousEdits, [name]: { base: record[name], value } })),
  });
  return { draft, bindField };
}
