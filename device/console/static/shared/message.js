// Renders a message from the door. Its remedy may name a command or an option of the command line.
// Where the console has a control that does the same, the control is named instead.

import { html } from "../vendor/htm-preact.js";

const CONTROLS_BY_COMMAND = {
  "lensfr enroll": "“Enrol…” under People",
  "lensfr groups add": "“Add a group…” under People",
  "lensfr holidays list": "“Holidays” under People",
  "lensfr lockdown --end": "“End lockdown…” under Door",
  "lensfr people card": "“Card number” under People",
  "lensfr people expire": "“Last day” under People",
  "lensfr people list": "the list under People",
  "lensfr people remove": "“Remove…” under People",
};

// The label of the import dialog's control for each option of `lensfr people import`.
export const IMPORT_LABELS = {
  "--bring-back": "Enrol people who were erased",
  "--column": "What columns mean",
  "--confirm": "Confirm this change",
  "--csv": "Roster and photos",
  "--disable-missing": "Disable whoever is not in the roster",
  "--encoding": "Encoding",
  "--ignore-column": "Columns to leave out",
  "--ignore-other-columns": "Leave out columns that are not understood",
  "--sheet": "Sheet",
  "--without-photos": "Add people who have a card and no photo",
};

// A code span, or else a long option with any placeholder for its value: NAME or "HEADING=ROLE".
const REFERENCE = /(`[^`]+`|(?<!\S)--[a-z][a-z-]*(?: "[^"]*"| [A-Z]{2,}\b)?)/;
// Python starts the text of an OSError with its number.
const ERRNO_PREFIX = /\[Errno -?\d+\] /g;

export function Message({ text }) {
  // `split` puts each captured reference at an odd index.
  const segments = text.replace(ERRNO_PREFIX, "").split(REFERENCE);
  return segments.map((segment, index) => {
    if (index % 2 === 0) return segment;
    return segment.startsWith("`") ? renderCommand(segment.slice(1, -1)) : renderOption(segment);
  });
}

function renderCommand(commandLine) {
  const command = Object.keys(CONTROLS_BY_COMMAND).find((name) => `${commandLine} `.startsWith(`${name} `));
  return command ? CONTROLS_BY_COMMAND[command] : html`<code>${commandLine}</code>`;
}

function renderOption(optionWithValue) {
  const [option] = optionWithValue.split(" ");
  const label = IMPORT_LABELS[option];
  return label ? `the option “${label}”` : optionWithValue;
}
