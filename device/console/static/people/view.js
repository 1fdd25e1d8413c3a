import { html, useEffect } from "../vendor/htm-preact.js";
import { buildQuery } from "../shared/api.js";
import { ErrorMessage, InputField, Pagination, SelectField } from "../shared/controls.js";
import { capitalise, formatCount } from "../shared/format.js";
import { updateFilters, useLocation } from "../shared/location.js";
import { openDialog } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { usePermissions } from "../shared/roles.js";
import { describeVisits } from "./credentials.js";
import { DenialBadge, PersonDialog } from "./editor.js";
import { EnrolmentDialog } from "./enrolment.js";
import { GroupsCard } from "./groups.js";
import { HolidaysCard } from "./holidays.js";
import { ImportDialog } from "./import.js";
import { InactivePeopleDialog } from "./inactive.js";

export function PeopleView() {
  const { data: groups, error } = useResource("groups", ["people"]);
  return html`<div class="people">
    <${DirectoryCard} groupNames=${groups?.map((group) => group.name) ?? []} />
    <div class="stack"><${GroupsCard} groups=${groups} error=${error} /><${HolidaysCard} /></div>
  </div>`;
}

function DirectoryCard({ groupNames }) {
  const { isAdmin } = usePermissions();
  const { filters } = useLocation();
  const { search } = filters;
  const offset = Number(filters.offset ?? 0);
  // The selected group may have been removed since.
  const group = groupNames.includes(filters.group) ? filters.group : null;
  const { data: page, error, isStale } = useResource(`pages/people?${buildQuery({ offset, search, group })}`, ["people", "events"]);
  const { people = [], total = 0, size: pageSize = 0 } = page ?? {};

  const bindFilter = (name) => ({
    value: filters[name],
    onChange: (value) => updateFilters({ [name]: value, offset: 0 }),
  });
  const showPreviousPage = () => updateFilters({ offset: Math.max(0, offset - pageSize) });
  const showNextPage = () => updateFilters({ offset: offset + pageSize });

  useEffect(() => {
    // Removing people can leave the last page empty.
    if (page && people.length === 0 && offset > 0) showPreviousPage();
  }, [page]);

  const groupOptions = [["", "Everyone"], ...groupNames.map((name) => [name, name])];
  const emptyText = search || group ? "Nobody matches." : "Nobody is enrolled yet.";
  const rangeText = total > pageSize ? `${offset + 1}–${Math.min(total, offset + pageSize)} of ` : "";
  return html`<section class="card" id="directory" aria-busy=${String(isStale)}>
    <div class="heading">
      <h2>People</h2>
      <div class="row">
        ${isAdmin && html`<button onClick=${() => openDialog(html`<${InactivePeopleDialog} />`)}>Inactive…</button>`}
        ${isAdmin && html`<button onClick=${() => openDialog(html`<${ImportDialog} />`)}>Import…</button>`}
        <button class="primary" onClick=${() => openDialog(html`<${EnrolmentDialog} />`)}>Enrol…</button>
      </div>
    </div>
    <div class="filters" role="search" aria-label="People">
      <${InputField} label="Search" type="search" placeholder="Name or card" ...${bindFilter("search")} />
      ${groupNames.length > 0 && html`<${SelectField} label="Group" options=${groupOptions} ...${bindFilter("group")} />`}
    </div>
    <${ErrorMessage} error=${error} />
    <ul class="rows">${people.map((person) => html`<${PersonRow} key=${person.id} person=${person} />`)}</ul>
    ${page && total === 0 && html`<p class="muted">${emptyText}</p>`}
    ${total > 0 && html`<${Pagination}
      previousLabel="Previous" onPrevious=${offset > 0 && showPreviousPage}
      nextLabel="Next" onNext=${offset + pageSize < total && showNextPage}
    >${rangeText}${formatCount(total, "person", "people")}<//>`}
  </section>`;
}

function PersonRow({ person }) {
  const details = [
    person.staff_number && `No. ${person.staff_number}`,
    capitalise(person.access),
    person.views === 0 && "No face",
    person.last_visit && describeVisits(person),
  ].filter(Boolean);
  const { isAdmin } = usePermissions();
  return html`<li><button class="row-button" disabled=${!isAdmin} onClick=${() => openDialog(html`<${PersonDialog} id=${person.id} name=${person.name} />`)}>
    <span><b><bdi>${person.name}</bdi></b> <span class="muted">${details.join(" · ")}</span></span>
    ${person.often_needs_pin && html`<span class="badge warning">Often needs PIN</span>`}
    <${DenialBadge} person=${person} />
  </button></li>`;
}
