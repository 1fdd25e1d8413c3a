// Sends visitors, cards and PINs to the simulated door, and toggles its inputs.

import { html, useEffect, useRef, useState } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { ActionButton, InputField } from "../shared/controls.js";
import { capitalise } from "../shared/format.js";
import { showErrorToast } from "../shared/overlays.js";

const SAMPLE_VISITORS = ["member", "stranger", "print", "screen"];
const INPUT_LABELS = { door_contact: "Door open", fire_alarm: "Fire alarm", tamper: "Enclosure open" };

let previousRequest = Promise.resolve();

// Sends a request once the previous one has settled. Concurrent ones could reach the door in any order.
function enqueueRequest(route, payload) {
  const request = previousRequest.then(() => sendRequest("POST", `simulation/${route}`, payload));
  previousRequest = Promise.allSettled([request]);
  return request;
}

const sendVisitor = (visitor) => enqueueRequest("visitor", { visitor });
const setInput = (input, isActive) => enqueueRequest("input", { input, on: isActive });
const pressExitButton = () => setInput("exit_button", true).finally(() => setInput("exit_button", false));

function sendPhoto({ target }) {
  const [photo] = target.files;
  target.value = ""; // Choosing the same file again then fires another change event.
  if (photo) enqueueRequest("photo", photo).catch(showErrorToast);
}

// Reports each visitor who leaves without a decision, of whom the log says nothing.
function useUndecidedVisitorNotice(undecidedCount) {
  const previousCountRef = useRef();
  useEffect(() => {
    if (undecidedCount > previousCountRef.current) {
      showErrorToast(new Error("The visitor left without a decision, because the door saw no usable face. Send an upright, frontal portrait."));
    }
    previousCountRef.current = undecidedCount;
  }, [undecidedCount]);
}

function CredentialReader({ isDisabled }) {
  const [card, setCard] = useState("");
  const [pin, setPin] = useState("");
  const presentCredentials = () => enqueueRequest("credentials", { card, pin: pin.trim() || null });
  return html`<div class="row reader" role="group" aria-label="Reader">
    <${InputField} label="Card" inputmode="numeric" value=${card} onChange=${setCard} />
    <${InputField} label="PIN" inputmode="numeric" value=${pin} onChange=${setPin} />
    <${ActionButton} isDisabled=${isDisabled || !(card || pin)} action=${presentCredentials}>Present<//>
    <p class="muted">If a face is needed too, send the visitor next.</p>
  </div>`;
}

export function SimulatorCard({ preview }) {
  useUndecidedVisitorNotice(preview?.undecided);
  const fileInputRef = useRef();
  const isDisabled = !preview;

  function renderVisitorButton(visitor) {
    return html`<${ActionButton} isRepeatable isDisabled=${isDisabled} action=${() => sendVisitor(visitor)}>${capitalise(visitor)}<//>`;
  }

  function renderInputToggle([input, label]) {
    const isActive = Boolean(preview?.door.inputs[input]);
    return html`<${ActionButton} isDisabled=${isDisabled} aria-pressed=${String(isActive)} action=${() => setInput(input, !isActive)}>${label}<//>`;
  }

  return html`<section class="card" id="simulator">
    <div class="heading"><h2>Simulator</h2><span class="muted">${preview?.waiting > 0 && `${preview.waiting} waiting`}</span></div>
    <div class="row" role="group" aria-label="Send a visitor">
      ${SAMPLE_VISITORS.map(renderVisitorButton)}
      <${ActionButton} isDisabled=${isDisabled} action=${() => fileInputRef.current.click()}>Your photo…<//>
      <input ref=${fileInputRef} type="file" accept="image/*" hidden onChange=${sendPhoto} />
    </div>
    <${CredentialReader} isDisabled=${isDisabled} />
    <div class="row" role="group" aria-label="Inputs">
      <${ActionButton} isDisabled=${isDisabled} action=${pressExitButton}>Press exit<//>
      ${Object.entries(INPUT_LABELS).map(renderInputToggle)}
    </div>
  </section>`;
}
