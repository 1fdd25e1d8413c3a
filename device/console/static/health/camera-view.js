// The installer's live view, for aiming the camera and setting its gap or focus.

import { html, useEffect, useState } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { ErrorMessage } from "../shared/controls.js";
import { Message } from "../shared/message.js";

// The view stops recognition, so a forgotten page must not keep it running.
const MAX_DURATION_MS = 10 * 60_000;

export function CameraViewCard() {
  const [isRunning, setIsRunning] = useState(false);
  const [{ view, error }, setResult] = useState({});

  useEffect(() => {
    let isCancelled = !isRunning;
    const deadline = performance.now() + MAX_DURATION_MS;
    async function pollViews() {
      try {
        while (!isCancelled && performance.now() < deadline) {
          setResult({ view: await sendRequest("POST", "camera-view", {}) });
        }
      } catch (failure) {
        setResult({ error: failure });
      }
      if (!isCancelled) setIsRunning(false);
    }
    pollViews();
    return () => {
      isCancelled = true;
    };
  }, [isRunning]);

  const renderFigure = ([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`;
  return html`<section class="card" id="camera-view">
    <div class="heading">
      <h2>Aim and sharpness</h2>
      <button type="button" onClick=${() => setIsRunning(!isRunning)}>${isRunning ? "Stop the live view" : "Start the live view"}</button>
    </div>
    <p class="muted">It needs no calibration. The door recognises nobody while it runs.</p>
    <${ErrorMessage} error=${error} />
    ${isRunning && view && html`
      <img src=${view.picture} alt="What the sensor sees" />
      <dl>${Object.entries(view.figures).map(renderFigure)}</dl>
      ${view.advice.map((text) => html`<p class="callout"><${Message} text=${text} /></p>`)}`}
  </section>`;
}
