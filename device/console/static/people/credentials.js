// A person's card and PIN, and what the door has learnt from their visits.

import { html, useState } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { Checkbox, ConfirmationDialog, DialogForm, InputField } from "../shared/controls.js";
import { formatCount, formatDateTime } from "../shared/format.js";
import { useLiveState } from "../shared/live.js";
import { openDialog } from "../shared/overlays.js";
import { SecretDialog } from "../shared/secret.js";

export function describeVisits({ last_visit: lastVisit }) {
  return lastVisit ? `Last came in ${formatDateTime(lastVisit)}` : "No visit recorded";
}

// Offers the number of the last card that the reader did not know.
export function CardField({ value, onChange }) {
  const unknownCard = useLiveState().preview?.unknown_card;
  return html`<div class="stack compact">
    <${InputField} label="Card number" inputmode="numeric" value=${value} onChange=${onChange} />
    ${unknownCard && html`<button type="button" class="text-button" onClick=${() => onChange(String(unknownCard))}>Use the last unknown card, ${unknownCard}</button>`}
  </div>`;
}

// `bindDialog(content)` returns a click handler that replaces the person's dialog by `content`.
export function PinAndVisits({ person, bindDialog }) {
  const renderButton = (label, DialogContent) => html`<button type="button" onClick=${bindDialog(html`<${DialogContent} person=${person} />`)}>${label}</button>`;
  return html`
    <fieldset><legend>PIN</legend><div class="row">
      <span>${person.has_pin ? "They have a PIN." : "They have no PIN."}</span>
      ${renderButton("Issue a PIN…", IssuePinDialog)}
      ${person.has_pin && renderButton("Withdraw the PIN…", WithdrawPinDialog)}
    </div></fieldset>
    <fieldset><legend>At this door</legend><div class="row">
      <span>${describeVisits(person)}. ${formatCount(person.learnt_samples, "learnt sample")}.</span>
      ${person.learnt_samples > 0 && renderButton("Reset learning…", ResetLearningDialog)}
      ${person.often_needs_pin && html`<p class="callout">They often need their PIN. Add a face sample at the camera.</p>`}
    </div></fieldset>
  `;
}

async function issueAndShowPin(person, withFace) {
  const { pin } = await sendRequest("POST", `person/${person.id}/pin`, { with_face: withFace });
  openDialog(html`<${SecretDialog} label="PIN" secret=${pin} holderName=${person.name} />`);
}

function IssuePinDialog({ person }) {
  const isVisitor = Boolean(person.expires) && !person.staff_number;
  const [admitsAlone, setAdmitsAlone] = useState(isVisitor && person.views === 0);
  return html`<${DialogForm} title="Issue a PIN to ${person.name}" submitLabel="Issue the PIN" focusesClose onSubmit=${() => issueAndShowPin(person, !admitsAlone)}>
    <p>${admitsAlone ? "Whoever knows this PIN can come in." : "This PIN admits them only together with their face or card."}
      ${person.has_pin && " Their present PIN stops working."}</p>
    ${isVisitor && html`<${Checkbox} label="Admit by the PIN alone, until their last day" value=${admitsAlone} onChange=${setAdmitsAlone} />`}
  <//>`;
}

function WithdrawPinDialog({ person }) {
  return html`<${ConfirmationDialog} title="Withdraw a PIN" submitLabel="Withdraw" action=${() => sendRequest("DELETE", `person/${person.id}/pin`)}>
    <p>The PIN of ${person.name} stops working at once.</p>
  <//>`;
}

function ResetLearningDialog({ person }) {
  return html`<${ConfirmationDialog} title="Reset learning" submitLabel="Reset" action=${() => sendRequest("DELETE", `person/${person.id}/learnt-samples`)}>
    <p>This door erases what it has learnt from the visits of ${person.name}. Their enrolled faces stay.</p>
  <//>`;
}
