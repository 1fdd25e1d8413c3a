// The lock's state, and the commands that an administrator can send to it.

import { html, useState } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { ActionButton, ConfirmationDialog, DialogForm, InputField } from "../shared/controls.js";
import { useDraft } from "../shared/draft.js";
import { formatDateTime, formatIdentifier } from "../shared/format.js";
import { describeLockState } from "../shared/labels.js";
import { useLiveState } from "../shared/live.js";
import { Message } from "../shared/message.js";
import { closeDialog, openDialog } from "../shared/overlays.js";
import { usePermissions } from "../shared/roles.js";
import { ScheduleField } from "../shared/schedule.js";

const UNLOCK_REASONS = {
  fire: "Unlocked by the fire alarm.",
  exit: "Unlocked by the exit button.",
  administrator: "Unlocked by an administrator.",
  schedule: "Unlocked for the unlocked hours.",
  face: "Unlocked for a member.",
};
const END_TIME_EXAMPLES = "17:30, 5pm, 45m or 2h";

// `doorState` is undefined while the daemon does not answer.
export function LockCard({ doorState }) {
  const { text, severity } = doorState ? describeLockState(doorState) : { text: "Unknown", severity: "" };
  const { canOperate } = usePermissions();
  return html`<section class="card" id="lock">
    <div class="heading"><h2>Lock</h2><b class=${severity}>${text}</b></div>
    ${canOperate && html`<${LockCommands} doorState=${doorState} />`}
    <div class="lock-details">${doorState && html`<${LockDetails} doorState=${doorState} />`}</div>
  </section>`;
}

// Each command has a button of its own, which keeps its label and its position in every state.
function LockCommands({ doorState }) {
  const hasNoRelay = !doorState || ["panel", "none"].includes(doorState.lock);
  const bindDialog = (DialogContent) => () => openDialog(html`<${DialogContent} />`);
  return html`<div class="lock-commands">
    <${ActionButton} class="primary" isDisabled=${hasNoRelay} action=${() => sendRequest("POST", "door/unlock")}>Unlock<//>
    <${ActionButton} action=${() => sendRequest("POST", "door/lock")}>Lock now<//>
    <${ActionButton} isDisabled=${hasNoRelay} action=${bindDialog(HoldOpenDialog)}>Hold open…<//>
    <${ActionButton} isDisabled=${hasNoRelay} action=${bindDialog(UnlockScheduleDialog)}>Unlocked hours…<//>
    <${ActionButton} class="danger" action=${bindDialog(LockdownDialog)}>Lock down…<//>
    <${ActionButton} isDisabled=${!doorState?.lockdown} action=${bindDialog(EndLockdownDialog)}>End lockdown…<//>
  </div>`;
}

const describeEndTime = (isoTime) => (isoTime ? `until ${formatDateTime(isoTime)}` : "until someone ends it");

function describeUnlockSchedule({ unlocked_hours: hours, unlocked_hours_until: end, unlocked_hours_cancelled_until: cancellationEnd }) {
  if (end) return `Unlocked hours: ${hours}. They are running ${describeEndTime(end)}.`;
  if (cancellationEnd) return `Unlocked hours: ${hours}. “Lock now” has suspended them ${describeEndTime(cancellationEnd)}.`;
  return `Unlocked hours: ${hours}. They begin when a member comes in during them.`;
}

function LockDetails({ doorState }) {
  const { inputs, problems } = doorState;
  const clockWarning = doorState.clock_is_trusted ? "" : " It waits for the clock to be synchronised.";
  const sentences = [
    doorState.lock === "open" && UNLOCK_REASONS[doorState.reason],
    doorState.lockdown && `Lockdown ${describeEndTime(doorState.lockdown_until)}.`,
    doorState.hold_open_until && `Held open ${describeEndTime(doorState.hold_open_until)}.${clockWarning}`,
    doorState.unlocked_hours && describeUnlockSchedule(doorState),
    "door_contact" in inputs && `The door is ${inputs.door_contact ? "open" : "closed"}.`,
  ].filter(Boolean);
  const renderFault = ([component, message]) => html`<p class="error">${formatIdentifier(component)}: <${Message} text=${message} /></p>`;
  return html`
    ${sentences.length > 0 ? html`<p>${sentences.join(" ")}</p>` : html`<p class="muted">There is no lockdown, hold-open or schedule.</p>`}
    ${Object.entries(problems).map(renderFault)}
  `;
}

function HoldOpenDialog() {
  const [until, setUntil] = useState("");
  const holdOpen = () => sendRequest("POST", "door/hold-open", { until }).then(closeDialog);
  return html`<${DialogForm} title="Hold the door open" submitLabel="Hold open" onSubmit=${holdOpen}>
    <p>Anyone can come in until then, or until someone presses “Lock now”.</p>
    <${InputField} label="Until" value=${until} onChange=${setUntil} placeholder=${END_TIME_EXAMPLES} required />
  <//>`;
}

function LockdownDialog() {
  const [until, setUntil] = useState("");
  const startLockdown = () => sendRequest("POST", "door/lockdown", { until }).then(closeDialog);
  return html`<${DialogForm} title="Lock the door down" submitLabel="Lock down" submitClass="danger" onSubmit=${startLockdown}>
    <p>Nobody can come in, not even members. The exit button and the fire alarm still unlock the door.</p>
    <${InputField} label="Until (optional)" value=${until} onChange=${setUntil} placeholder=${END_TIME_EXAMPLES} />
  <//>`;
}

function EndLockdownDialog() {
  return html`<${ConfirmationDialog} title="End the lockdown" submitLabel="End lockdown" action=${() => sendRequest("DELETE", "door/lockdown")}>
    <p>Members can come in again at once.</p>
  <//>`;
}

function UnlockScheduleDialog() {
  const { draft, bindField } = useDraft({ hours: useLiveState().preview?.door.unlocked_hours });

  async function saveSchedule() {
    if ("hours" in draft) await sendRequest("PUT", "door/unlocked-hours", draft);
    closeDialog();
  }

  return html`<${DialogForm} title="Unlocked hours" submitLabel="Save" onSubmit=${saveSchedule}>
    <p>In these hours, the door stays unlocked once a member has come in.</p>
    <${ScheduleField} placeholder="None" ...${bindField("hours")} />
  <//>`;
}
