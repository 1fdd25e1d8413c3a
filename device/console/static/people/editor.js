// The dialog for one person's details, access rules and face samples.

import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.js";
import { downloadFile, sendRequest } from "../shared/api.js";
import { Checkbox, CheckboxGroup, DateTimeField, DialogForm, DoorPicker, ErrorMessage, InputField, useActionRunner } from "../shared/controls.js";
import { useDraft } from "../shared/draft.js";
import { describeDenialReason } from "../shared/labels.js";
import { useLiveState } from "../shared/live.js";
import { closeDialog, openDialog, showToast } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { ScheduleField } from "../shared/schedule.js";
import { CardField, PinAndVisits } from "./credentials.js";
import { EnrolmentDialog } from "./enrolment.js";

const SEVERITIES_BY_STATE = { disabled: "error", expired: "error", not_started: "warning" };

// Says why `person` would be denied now, if they would. An inactive state outranks other reasons.
export function DenialBadge({ person: { state, refusal } }) {
  if (!refusal) return null;
  const severity = SEVERITIES_BY_STATE[state] ?? "";
  return html`<span class="badge ${severity}">${describeDenialReason(severity ? state : refusal)}</span>`;
}

// `name` is only the title until the person has loaded.
export function PersonDialog({ id, name }) {
  const path = `person/${id}`;
  const { data: person, error } = useResource(path, ["people"]);
  const { data: groups = [] } = useResource("groups", ["people"]);
  const { site } = useLiveState();
  const runner = useActionRunner();
  const { draft, bindField } = useDraft(person);
  // What awaits confirmation: "person", the id of a face sample, or null.
  const [erasureTarget, setErasureTarget] = useState(null);

  if (!person) return html`<${DialogForm} title=${name} closeLabel="Close"><${ErrorMessage} error=${error} /><//>`;

  async function savePerson() {
    // The server refuses the change if this page has yet to see another one to the same fields.
    const expected = Object.fromEntries(Object.keys(draft).map((field) => [field, person[field]]));
    const savedPerson = await sendRequest("PATCH", path, { ...draft, expected });
    closeDialog();
    showToast(`Saved ${savedPerson.name}.`);
  }

  async function erasePerson() {
    await sendRequest("DELETE", path);
    closeDialog();
    showToast(`Removed ${person.name}.`);
  }

  async function eraseFace(faceId) {
    await sendRequest("DELETE", `${path}/faces/${faceId}`);
    setErasureTarget(null);
  }

  // Returns a click handler that replaces this dialog by `content`, unless that would lose the draft.
  const bindDialog = (content) => () => runner.runAction(() => {
    if (Object.keys(draft).length > 0) throw new Error("Save or cancel your changes first.");
    openDialog(content);
  });

  function renderConfirmation(target, question, action) {
    if (erasureTarget !== target) return null;
    return html`<${ErasureConfirmation} question=${question} onConfirm=${() => runner.runAction(action)} onCancel=${() => setErasureTarget(null)} />`;
  }

  function renderFace(face, index) {
    const canErase = person.views > 1 || person.card || person.has_pin;
    return html`<li key=${face.id}>
      <img src="data:image/png;base64,${face.png}" alt="Face ${index + 1}, from ${face.kind === "photo" ? "a photo" : "the camera"}" />
      ${canErase && html`<button type="button" class="text-button" aria-label="Erase face ${index + 1}" onClick=${() => setErasureTarget(face.id)}>Erase</button>`}
    </li>`;
  }

  return html`<${DialogForm} title=${person.name} submitLabel="Save" onSubmit=${savePerson} runner=${runner}>
    <div class="heading"><${Checkbox} label="May come in" ...${bindField("enabled")} /><${DenialBadge} person=${person} /></div>
    <${InputField} label="Name" required ...${bindField("name")} />
    <div class="two-columns">
      <${InputField} label="Staff number" ...${bindField("staff_number")} />
      <${CardField} ...${bindField("card")} />
    </div>
    <div class="filters">
      <${DateTimeField} label="First day" ...${bindField("starts")} />
      <${DateTimeField} label="Last day" ...${bindField("expires")} />
    </div>
    <${ScheduleField} ...${bindField("hours")} />
    ${groups.length > 0 && html`<${CheckboxGroup} legend="Groups" names=${groups.map((group) => group.name)} ...${bindField("groups")} />`}
    ${site && html`<${DoorPicker} site=${site} ...${bindField("doors")} />`}
    <fieldset>
      <legend>Stored faces</legend>
      <ul class="faces">
        ${person.faces.map(renderFace)}
        <li><button type="button" class="add-face" onClick=${bindDialog(html`<${EnrolmentDialog} initialName=${person.name} />`)}>Add…</button></li>
      </ul>
      ${person.faces.map((face, index) => renderConfirmation(face.id, `Erase face ${index + 1}? This cannot be undone.`, () => eraseFace(face.id)))}
    </fieldset>
    <${PinAndVisits} person=${person} bindDialog=${bindDialog} />
    <div class="heading">
      <button type="button" onClick=${() => runner.runAction(() => downloadFile(`${path}/export`))}>Export</button>
      <button type="button" class="danger" onClick=${() => setErasureTarget("person")}>Remove…</button>
      ${renderConfirmation("person", `Erase ${person.name} and their faces? This cannot be undone.`, erasePerson)}
    </div>
  <//>`;
}

// Focuses the cancel button while it is shown, and afterwards restores the previous focus.
function ErasureConfirmation({ question, onConfirm, onCancel }) {
  const cancelButtonRef = useRef();
  useLayoutEffect(() => {
    const previousFocus = document.activeElement;
    cancelButtonRef.current.focus();
    return () => previousFocus.focus();
  }, []);
  return html`<div class="row callout" role="group" aria-label=${question}>
    <p>${question}</p>
    <button type="button" class="danger" onClick=${onConfirm}>Erase for good</button>
    <button type="button" ref=${cancelButtonRef} onClick=${onCancel}>Keep</button>
  </div>`;
}
