// The dialog that enrols a person, or adds face samples to one, at the camera or from photos.
// A new person may also have no face, and come in by card or PIN.

import { html, useState } from "../vendor/htm-preact.js";
import { buildQuery, fetchJson, readFiles, sendRequest, uploadFiles } from "../shared/api.js";
import { Checkbox, CheckboxGroup, DateTimeField, DialogForm, FileField, InputField, useActionRunner } from "../shared/controls.js";
import { useDraft } from "../shared/draft.js";
import { useLiveState } from "../shared/live.js";
import { Message } from "../shared/message.js";
import { useOperation } from "../shared/operations.js";
import { closeDialog, openDialog, showToast } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { usePermissions } from "../shared/roles.js";
import { SecretDialog } from "../shared/secret.js";
import { LivePictures, VisitStatus } from "../door/camera.js";
import { CardField } from "./credentials.js";

const CAMERA_INSTRUCTIONS = "Have them stand alone, about 40 cm in front of the camera, and follow the prompts.";
// By the preview's `poser`, which says who stands at a simulated camera.
const SIMULATOR_INSTRUCTIONS = {
  stranger: "At the simulated camera, the sample stranger poses.",
  photo: "At the simulated camera, the person in the last photo that you sent to it poses.",
};

const buildLookupPath = (name) => `person?${buildQuery({ name })}`;

export function EnrolmentDialog({ initialName = "" }) {
  const [name, setName] = useState(initialName);
  const [chosenSource, setSource] = useState("camera");
  const [card, setCard] = useState("");
  const [withPin, setWithPin] = useState(false);
  const [photos, setPhotos] = useState([]);
  const { preview } = useLiveState();
  const runner = useActionRunner();
  const { data: displayedPerson } = useResource(name.trim() && buildLookupPath(name), ["people"]);
  const { data: groups = [] } = useResource("groups", ["people"]);
  const { draft: accessRules, bindField } = useDraft({ groups: [] });
  const { isAdmin } = usePermissions();
  const operation = useOperation();
  const source = displayedPerson && chosenSource === "none" ? "camera" : chosenSource;

  async function sendEnrolment(fields, headers) {
    if (source === "photos") return uploadFiles("photos", fields, await readFiles(photos), headers);
    if (source === "none") return sendRequest("POST", "person", { ...fields, card, with_pin: withPin });
    return sendRequest("POST", "people", fields, headers);
  }

  async function enrolPerson() {
    // Add samples to an existing person only if the dialog has said that it would.
    const existingPerson = await fetchJson(buildLookupPath(name));
    if (existingPerson && existingPerson.id !== displayedPerson?.id) {
      throw new Error("That name is taken. Check it, and press the button again.");
    }
    const fields = existingPerson ? { name } : { name, ...accessRules };
    const result = await operation.run((headers) => sendEnrolment(fields, headers));
    const lines = [
      operation.isCancelled && "It was too late to cancel.",
      `${existingPerson ? "Added face samples of" : "Enrolled"} ${result.name}.`,
      ...(result.left_out ?? []).map((note) => `Left out: ${note}`),
    ].filter(Boolean);
    showToast(lines.join("\n"), { isPersistent: lines.length > 1 });
    if (result.pin) openDialog(html`<${SecretDialog} label="PIN" secret=${result.pin} holderName=${result.name} />`);
    else if (!operation.isCancelled) closeDialog();
  }

  const isCapturing = runner.isBusy && source === "camera";
  const submitLabel = displayedPerson && !runner.isBusy ? "Add samples" : "Enrol";
  const renderSourceOption = (label, value) =>
    html`<${Checkbox} type="radio" name="source" label=${label} value=${source === value} onChange=${() => setSource(value)} />`;
  return html`<${DialogForm} title="Enrol someone" submitLabel=${submitLabel} onSubmit=${enrolPerson} runner=${runner}>
    <div class="stack" hidden=${isCapturing}>
      <${InputField} label="Name" value=${name} onChange=${setName} required autofocus />
      <p role="status" class="callout">${displayedPerson && html`<${Message}
        text="${displayedPerson.name} is already enrolled, ${isAdmin ? "so this adds face samples to them" : "and only an admin can change them"}. For someone else, give another name." />`}</p>
      ${!displayedPerson && html`
        <${DateTimeField} label=${isAdmin ? "Last day (optional)" : "Last day"} isRequired=${!isAdmin} ...${bindField("expires")} />
        ${groups.length > 0 && html`<${CheckboxGroup} legend="Groups" names=${groups.map((group) => group.name)} ...${bindField("groups")} />`}
      `}
      <fieldset><legend>Their face</legend><div class="row">
        ${renderSourceOption("At the camera", "camera")}${renderSourceOption("From photos", "photos")}
        ${!displayedPerson && renderSourceOption("No face", "none")}
      </div></fieldset>
      ${source === "camera" && html`<p class="muted">${SIMULATOR_INSTRUCTIONS[preview?.poser] ?? CAMERA_INSTRUCTIONS}</p>`}
      ${source === "photos" && html`<${FileField} label="Photos" accept="image/*" required onChange=${setPhotos} />`}
      ${source === "none" && html`
        <${CardField} value=${card} onChange=${setCard} />
        <${Checkbox} label="Issue a PIN that admits them until their last day" value=${withPin} onChange=${setWithPin} />
      `}
    </div>
    ${isCapturing && html`<${VisitStatus} preview=${preview} />${isAdmin && html`<${LivePictures} preview=${preview} />`}`}
  <//>`;
}
