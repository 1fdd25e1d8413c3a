// Lists the people who have expired or are disabled, and erases them together.

import { html, useState } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { ConfirmationDialog, DialogForm, ErrorMessage, SelectField } from "../shared/controls.js";
import { capitalise, formatCount, formatDate } from "../shared/format.js";
import { openDialog, showToast } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";

const AGE_OPTIONS = [["0", "Any time"], ...[7, 30, 90, 180, 365].map((days) => [String(days), `At least ${days} days`])];

const formatPeopleCount = (count) => formatCount(count, "person", "people");

export function InactivePeopleDialog() {
  const [days, setDays] = useState("0");
  const { data: listing, error, isStale } = useResource(`inactive-people?days=${days}`, ["people"]);
  const people = listing && !isStale ? listing.people : null;
  const askForErasure = () => openDialog(html`<${ErasureDialog} days=${Number(days)} ...${listing} />`);
  return html`<${DialogForm} title="Expired and disabled people" submitLabel=${people?.length > 0 && "Erase these…"} closeLabel="Close" onSubmit=${askForErasure}>
    <${SelectField} label="Inactive for" options=${AGE_OPTIONS} value=${days} onChange=${setDays} />
    <${ErrorMessage} error=${error} />
    ${people && html`<${InactiveList} people=${people} />`}
  <//>`;
}

function InactiveList({ people }) {
  if (people.length === 0) return html`<p class="muted">Nobody matches.</p>`;
  const renderRow = ({ name, cause, since, days }) => html`<li key=${name}>
    <div><b><bdi>${name}</bdi></b></div>
    <span class="muted">${capitalise(cause)} ${formatDate(since)}, ${formatCount(days, "day")} ago</span>
  </li>`;
  return html`<ul class="rows">${people.map(renderRow)}</ul>`;
}

function ErasureDialog({ days, digest, people }) {
  async function erasePeople() {
    const { erased_count: erasedCount } = await sendRequest("POST", "inactive-people/erasure", { days, digest });
    showToast(`Erased ${formatPeopleCount(erasedCount)}.`);
  }

  return html`<${ConfirmationDialog} title="Erase ${formatPeopleCount(people.length)}" submitLabel="Erase" action=${erasePeople}
    notice="Their faces are erased, and their names leave the log. This cannot be undone.">
    <${InactiveList} people=${people} />
  <//>`;
}
