import { html, useState } from "../vendor/htm-preact.js";
import { buildQuery, downloadFile } from "../shared/api.js";
import { ActionButton, DateTimeField, ErrorMessage, InputField, Pagination, SelectField } from "../shared/controls.js";
import { formatUtcOffset } from "../shared/format.js";
import { useLiveState } from "../shared/live.js";
import { updateFilters, useLocation } from "../shared/location.js";
import { useResource } from "../shared/resource.js";
import { VisitChart } from "./chart.js";
import { EventList } from "./list.js";

const OUTCOME_OPTIONS = [
  ["", "Everything"],
  ["granted", "Granted"],
  ["refused", "Refused"],
  ["orders", "Lock commands and exits"],
  ["alarms", "Alarms"],
  ["faults", "Faults and restarts"],
  ["changes", "Changes"],
  ["sign_ins", "Sign-ins"],
];
// Another door's events do not change this door's revisions, so the site's log is polled.
const SITE_POLL_INTERVAL_MS = 5000;
// The filter `scope` is "" for this door's own log, "site", or "door:" and a door's name.
const SITE_SCOPE = "site";
const DOOR_SCOPE_PREFIX = "door:";

function listScopeOptions(site) {
  const doorOptions = site.doors.map((name) => [DOOR_SCOPE_PREFIX + name, name]);
  return [["", "This door"], [SITE_SCOPE, "The whole site"], ...doorOptions];
}

function buildParameters({ scope = "", name, by, outcome, since, until }) {
  const door = scope.startsWith(DOOR_SCOPE_PREFIX) ? scope.slice(DOOR_SCOPE_PREFIX.length) : null;
  return { name, by, outcome, since, until, site: scope === SITE_SCOPE, door };
}

export function EventsView() {
  const { site, clock } = useLiveState();
  const { filters } = useLocation();
  // The `older_than` cursor of each page from the second to the current one.
  const [cursors, setCursors] = useState([]);

  const parameters = buildParameters(filters);
  const isSiteLog = Boolean(filters.scope);
  const pollKey = isSiteLog && Math.floor(Date.parse(clock) / SITE_POLL_INTERVAL_MS);
  const page = useResource(`pages/events?${buildQuery({ ...parameters, older_than: cursors.at(-1) })}`, ["people", "events"], pollKey);
  const dailyCounts = useResource(`events/days?${buildQuery({ ...parameters, outcome: null })}`, ["people", "events"], pollKey);
  const nextCursor = !page.isStale && page.data?.older_than;

  const bindFilter = (name) => ({
    value: filters[name],
    onChange(value) {
      updateFilters({ [name]: value });
      setCursors([]);
    },
  });

  function showPage(newCursors) {
    setCursors(newCursors);
    document.querySelector("#log").scrollIntoView();
  }

  return html`
    <section class="card filters" role="search" aria-label="Filters">
      <${InputField} label="Person" type="search" ...${bindFilter("name")} />
      <${InputField} label="Done by" type="search" ...${bindFilter("by")} />
      <${SelectField} label="Outcome" options=${OUTCOME_OPTIONS} ...${bindFilter("outcome")} />
      ${site && html`<${SelectField} label="Door" options=${listScopeOptions(site)} ...${bindFilter("scope")} />`}
      <${DateTimeField} label="From" ...${bindFilter("since")} />
      <${DateTimeField} label="Until" ...${bindFilter("until")} />
    </section>
    <section class="card" id="visits">
      <h2>Visits by day</h2>
      ${dailyCounts.data
        ? html`<${VisitChart} days=${dailyCounts.data} />`
        : !page.error && html`<${ErrorMessage} error=${dailyCounts.error} />`}
    </section>
    <section class="card" id="log" aria-busy=${String(page.isStale)}>
      <div class="heading">
        <h2>Log</h2>
        <${ActionButton} action=${() => downloadFile(`pages/events.csv?${buildQuery(parameters)}`)}>Download CSV<//>
      </div>
      <${ErrorMessage} error=${page.error} />
      ${page.data && html`<${EventList} events=${page.data.events} showsDoor=${isSiteLog} />`}
      <${Pagination}
        previousLabel="Newer" onPrevious=${cursors.length > 0 && (() => showPage(cursors.slice(0, -1)))}
        nextLabel="Older" onNext=${nextCursor && (() => showPage([...cursors, nextCursor]))}
      >Page ${cursors.length + 1} · times are the door's, now ${formatUtcOffset(clock)}<//>
    </section>
  `;
}
