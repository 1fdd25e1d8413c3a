// The result of an import or of its dry run. It names every person whom that result concerns.

import { html } from "../vendor/htm-preact.js";
import { Checkbox } from "../shared/controls.js";
import { formatCount } from "../shared/format.js";
import { IMPORT_LABELS, Message } from "../shared/message.js";

const SECTION_HEADINGS = { revoked: "Access ends", problem: "Problems", other: "Other changes" };

function classifyPerson({ before, after, problem }) {
  const hasAccess = (person) => ["active", "not_started"].includes(person?.state);
  if (hasAccess(before) && !hasAccess(after)) return "revoked";
  return problem ? "problem" : "other";
}

// `bindConfirmation(name)` binds the checkbox of a person whose changes need confirmation.
export function ImportSummary({ response: { people, unchanged, missing, notes }, verb, bindConfirmation }) {
  const problemCount = people.filter((person) => person.problem).length;
  const changedCount = people.filter((person) => person.changed).length;
  const peopleBySection = Object.groupBy(people, classifyPerson);
  const sentences = [
    `${formatCount(changedCount, "person", "people")} ${verb}.`,
    problemCount > 0 && `${formatCount(problemCount, "has", "have")} a problem.`,
    unchanged > 0 && `${formatCount(unchanged, "stays", "stay")} the same.`,
  ].filter(Boolean);
  const renderPerson = (person) => html`<${ImportedPersonRow} ...${person} confirmation=${bindConfirmation?.(person.name)} />`;
  const renderSection = ([section, heading]) => peopleBySection[section] && html`<div>
    <h3>${heading} (${peopleBySection[section].length})</h3>
    <ul class="rows">${peopleBySection[section].map(renderPerson)}</ul>
  </div>`;
  return html`<div id="changes" class="stack compact">
    <p role="status"><b>${sentences.join(" ")}</b></p>
    ${notes.map((note) => html`<p class="muted">${note}</p>`)}
    ${missing.length > 0 && html`<details>
      <summary>${formatCount(missing.length, "other is", "others are")} not in the roster, and unchanged</summary>
      <ul>${missing.map((name) => html`<li><bdi>${name}</bdi></li>`)}</ul>
    </details>`}
    ${Object.entries(SECTION_HEADINGS).map(renderSection)}
  </div>`;
}

// Summarises `person`, and includes their name only if it differs from `rosterName`.
function describePerson(person, rosterName) {
  const details = [
    person.name !== rosterName && person.name,
    person.staff_number && `no. ${person.staff_number}`,
    person.access,
    formatCount(person.views, "face sample"),
  ];
  return details.filter(Boolean).join(", ");
}

function ImportedPersonRow({ name, before, after, changed, problem, left_out: unusedPhotos, needs_confirmation: needsConfirmation, confirmation }) {
  return html`<li><div>
    <b><bdi>${name}</bdi></b>
    ${changed && html`<p>${before ? `Was: ${describePerson(before, name)}. Becomes:` : "New:"} ${describePerson(after, name)}.</p>`}
    ${problem && html`<p class="error"><${Message} text=${problem} /></p>`}
    ${unusedPhotos.map((note) => html`<p class="muted">Left out: ${note}</p>`)}
    ${needsConfirmation && confirmation && html`<${Checkbox} label=${IMPORT_LABELS["--confirm"]} aria-label="${IMPORT_LABELS["--confirm"]}: ${name}" ...${confirmation} />`}
  </div></li>`;
}
