// The health of every door in the site, and the commands for the site's lockdown.

import { html } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { ActionButton, DialogForm, ErrorMessage } from "../shared/controls.js";
import { formatIdentifier } from "../shared/format.js";
import { describeAlarm, describeLockState } from "../shared/labels.js";
import { useLiveState } from "../shared/live.js";
import { Message } from "../shared/message.js";
import { openDialog } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { usePermissions } from "../shared/roles.js";

const POLL_INTERVAL_MS = 5000;

export function SiteCard() {
  const pollKey = Math.floor(Date.parse(useLiveState().clock) / POLL_INTERVAL_MS);
  const { data: status, error } = useResource("site", [], pollKey);
  const { isAdmin, canOperate } = usePermissions();
  const doors = status?.members.filter((member) => member.is_door) ?? [];
  return html`<section class="card" id="site">
    <div class="heading"><h2>Site</h2>${status?.lockdown && html`<b class="error">Lockdown</b>`}</div>
    ${canOperate && html`<div class="row">
      <${ActionButton} class="danger" action=${() => openDialog(html`<${StartDialog} />`)}>Lock down every door…<//>
      ${isAdmin && html`<${ActionButton} action=${() => openDialog(html`<${EndDialog} />`)}>End at every door…<//>`}
    </div>`}
    <${ErrorMessage} error=${error ?? (status?.problem && { message: status.problem })} />
    ${status?.needs_upgrade && html`<p class="callout"><${Message} text="For a lockdown and the doors' health, run \`lensfr site join\` again at any one door." /></p>`}
    <ul class="rows">${doors.map((door) => html`<${DoorRow} key=${door.name} door=${door} isSiteLockdown=${status.lockdown} />`)}</ul>
  </section>`;
}

function DoorRow({ door: { name, health }, isSiteLockdown }) {
  const { text, severity } = health ? describeLockState(health) : { text: "Not reporting", severity: "error" };
  const faults = health ? [
    ...(isSiteLockdown && !health.lockdown ? ["It is not in lockdown."] : []),
    ...health.alarms.map(describeAlarm),
    ...Object.entries(health.problems).map(([component, message]) => `${formatIdentifier(component)}: ${message}`),
  ] : [];
  return html`<li>
    <div><b><bdi>${name}</bdi></b> ${faults.map((fault) => html`<p class="error"><${Message} text=${fault} /></p>`)}</div>
    <span class="badge ${severity}">${text}</span>
  </li>`;
}

async function sendSiteCommand(method, confirmedLabel) {
  const result = await sendRequest(method, "site/lockdown");
  openDialog(html`<${ResultDialog} confirmedLabel=${confirmedLabel} ...${result} />`);
}

function StartDialog() {
  return html`<${DialogForm} title="Lock down every door" submitLabel="Lock down" submitClass="danger" onSubmit=${() => sendSiteCommand("POST", "In lockdown")}>
    <p>Nobody can come in at any door, until the lockdown is ended. The exit buttons and the fire alarm still unlock them.</p>
  <//>`;
}

function EndDialog() {
  return html`<${DialogForm} title="End the site's lockdown" submitLabel="End lockdown" submitClass="danger" focusesClose onSubmit=${() => sendSiteCommand("DELETE", "Not in lockdown")}>
    <p>Members can come in again at once, except at a door that has a lockdown of its own.</p>
  <//>`;
}

function ResultDialog({ confirmedLabel, confirmed, unconfirmed }) {
  const objections = Object.entries(unconfirmed);
  const renderObjection = ([door, reason]) => html`<p class="error"><b><bdi>${door}</bdi></b>: <${Message} text=${reason} />.</p>`;
  return html`<${DialogForm} title=${objections.length > 0 ? "Not every door has confirmed" : "Every door has confirmed"} closeLabel="Close">
    ${objections.map(renderObjection)}
    ${confirmed.length > 0 && html`<p>${confirmedLabel}: ${confirmed.join(", ")}.</p>`}
  <//>`;
}
