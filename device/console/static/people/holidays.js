import { html } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { Checkbox, ConfirmationDialog, DialogForm, ErrorMessage, InputField } from "../shared/controls.js";
import { useDraft } from "../shared/draft.js";
import { formatDate, getIsoDate } from "../shared/format.js";
import { useLiveState } from "../shared/live.js";
import { closeDialog, openDialog } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { usePermissions } from "../shared/roles.js";

const MS_PER_DAY = 86_400_000;
const MAX_UNCONFIRMED_DAYS = 14;

const countDays = (first, last) => (Date.parse(last) - Date.parse(first)) / MS_PER_DAY + 1;
const formatRange = ({ first, last }) => (first === last ? formatDate(first) : `${formatDate(first)} to ${formatDate(last)}`);

// Returns `{ first, last, name }` for each run of consecutive `holidays` that have the same name.
function groupIntoRanges(holidays) {
  const ranges = [];
  for (const { day, name } of holidays) {
    const range = ranges.at(-1);
    if (range?.name === name && countDays(range.last, day) === 2) range.last = day;
    else ranges.push({ first: day, last: day, name });
  }
  return ranges;
}

export function HolidaysCard() {
  const { data: holidays, error } = useResource("holidays", ["people"]);
  const { isAdmin } = usePermissions();
  const today = getIsoDate(useLiveState().clock);
  const ranges = holidays && groupIntoRanges(holidays.filter((holiday) => holiday.day >= today));
  const renderRange = (range) => html`<li key=${range.first}>
    <div>${formatRange(range)} <span class="muted">${range.name}</span></div>
    ${isAdmin && html`<button class="text-button" aria-label="Remove ${formatRange(range)}"
      onClick=${() => openDialog(html`<${RemoveHolidayDialog} range=${range} />`)}>Remove…</button>`}
  </li>`;
  return html`<section class="card" id="holidays">
    <div class="heading">
      <h2>Holidays</h2>
      ${isAdmin && html`<button onClick=${() => openDialog(html`<${AddHolidayDialog} />`)}>Add a holiday…</button>`}
    </div>
    <${ErrorMessage} error=${error} />
    ${ranges?.length === 0 && html`<p class="muted">On a holiday, people who have hours are refused. None is coming.</p>`}
    <ul class="rows">${ranges?.map(renderRange)}</ul>
  </section>`;
}

function DayRangeFields({ bindField, lastLabel, min, max }) {
  return html`<div class="two-columns">
    <${InputField} label="First day" type="date" required min=${min} max=${max} ...${bindField("first")} />
    <${InputField} label=${lastLabel} type="date" min=${bindField("first").value} max=${max} ...${bindField("last")} />
  </div>`;
}

function AddHolidayDialog() {
  const { draft, bindField } = useDraft();
  const { first, last, name } = draft;
  const dayCount = countDays(first, last);
  const addHoliday = () => sendRequest("POST", "holidays", { first, last, name }).then(closeDialog);
  return html`<${DialogForm} title="Add a holiday" submitLabel="Save" onSubmit=${addHoliday}>
    <${DayRangeFields} bindField=${bindField} lastLabel="Last day (optional)" />
    <${InputField} label="Name (optional)" ...${bindField("name")} />
    ${dayCount > MAX_UNCONFIRMED_DAYS && html`<div class="callout">
      <${Checkbox} label="Refuse everyone who has hours for all ${dayCount} days" required ...${bindField(`confirmed ${dayCount}`)} />
    </div>`}
  <//>`;
}

function RemoveHolidayDialog({ range: { first, last } }) {
  const { draft, bindField } = useDraft({ first, last });
  const removeHoliday = () => sendRequest("DELETE", "holidays", { first, last, ...draft });
  return html`<${ConfirmationDialog} title="Remove a holiday" submitLabel="Remove" action=${removeHoliday}>
    <p>People who have hours will be admitted ${first === last ? `on ${formatDate(first)}` : "on these days"}.</p>
    ${first !== last && html`<${DayRangeFields} bindField=${bindField} lastLabel="Last day" min=${first} max=${last} />`}
  <//>`;
}
