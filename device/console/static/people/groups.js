import { html } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { DialogForm, DoorPicker, ErrorMessage, InputField, useActionRunner } from "../shared/controls.js";
import { useDraft } from "../shared/draft.js";
import { formatCount } from "../shared/format.js";
import { useLiveState } from "../shared/live.js";
import { closeDialog, openDialog } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { usePermissions } from "../shared/roles.js";
import { ScheduleField } from "../shared/schedule.js";

function describeDoors(doorNames) {
  if (doorNames === null) return "every door";
  return doorNames.join(", ") || "no door";
}

export function GroupsCard({ groups, error }) {
  const { site } = useLiveState();
  const { isAdmin } = usePermissions();
  const renderGroup = (group) => html`<li key=${group.name}>
    <button class="row-button" disabled=${!isAdmin} onClick=${() => openDialog(html`<${GroupDialog} name=${group.name} />`)}>
      <span><b>${group.name}</b> <span class="muted">${group.hours ?? "Any time"}${(site || group.doors) && ` · ${describeDoors(group.doors)}`}</span></span>
      <span class="muted">${formatCount(group.members, "member")}</span>
    </button>
  </li>`;
  return html`<section class="card" id="groups">
    <div class="heading">
      <h2>Groups</h2>
      ${isAdmin && html`<button onClick=${() => openDialog(html`<${GroupDialog} />`)}>Add a group…</button>`}
    </div>
    <${ErrorMessage} error=${error} />
    ${groups?.length === 0 && html`<p class="muted">A group gives many people the same hours${site && " and doors"}.</p>`}
    <ul class="rows">${groups?.map(renderGroup)}</ul>
  </section>`;
}

// Edits the group called `name`, or adds a group if there is no `name`.
function GroupDialog({ name }) {
  const { data: groups, error } = useResource(name && "groups", ["people"]);
  const group = groups?.find((candidate) => candidate.name === name);
  const { site } = useLiveState();
  const runner = useActionRunner();
  const { draft, bindField } = useDraft(group);

  if (name && !group) {
    const cause = groups ? new Error("This group has been renamed or removed.") : error;
    return html`<${DialogForm} title=${name} closeLabel="Close"><${ErrorMessage} error=${cause} /><//>`;
  }

  const addGroup = () => sendRequest("POST", "groups", draft).then(closeDialog);
  const changeGroup = () => sendRequest("PATCH", "groups", { ...draft, name, new_name: draft.name }).then(closeDialog);
  const removeGroup = () => sendRequest("DELETE", "groups", { name }).then(closeDialog);
  const removeButton = name && html`<button type="button" class="danger" onClick=${() => runner.runAction(removeGroup)}>Remove</button>`;
  return html`<${DialogForm} title=${name ?? "Add a group"} submitLabel="Save" onSubmit=${name ? changeGroup : addGroup} extraButton=${removeButton} runner=${runner}>
    <${InputField} label="Name" required ...${bindField("name")} />
    <${ScheduleField} ...${bindField("hours")} />
    ${site && html`<${DoorPicker} site=${site} ...${bindField("doors")} />`}
  <//>`;
}
