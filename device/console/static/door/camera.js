// The live pictures, and the status of the current visit.

import { html } from "../vendor/htm-preact.js";
import { formatCount, formatIdentifier, formatTime } from "../shared/format.js";
import { describeEvent } from "../shared/labels.js";
import { useLiveState, useStreamExtra } from "../shared/live.js";
import { Message } from "../shared/message.js";

const PICTURE_NAMES = ["reconstruction", "face", "sensor"];
const READER_DECISION_DURATION_MS = 5000;

export function LivePictures({ preview }) {
  useStreamExtra("pictures");
  const renderPicture = (name) => html`<figure class=${name}>
    <div>${preview?.[name] && html`<img src=${preview[name]} alt="The live ${name} picture" />`}</div>
    <figcaption>${formatIdentifier(name)}</figcaption>
  </figure>`;
  return html`<div class="pictures">${PICTURE_NAMES.map(renderPicture)}</div>`;
}

export function VisitStatus({ preview }) {
  const { clock } = useLiveState();
  const { headline, detail, severity = "" } = describeReaderDecision(preview, clock) ?? describeVisit(preview);
  return html`<div id="visit" class=${severity}>
    <div>
      <p class="headline" role="status">${headline}</p>
      <p>${detail && html`<${Message} text=${detail} />`}</p>
    </div>
  </div>`;
}

// Each of the following returns `{ headline, detail, severity }`.

function describeDecision(decision, lockoutText) {
  const { headline, detail, severity } = describeEvent(decision);
  return {
    headline: decision.name ? `${headline}: ${decision.name}` : headline,
    detail: [`At ${formatTime(decision.time)}`, detail, lockoutText].filter(Boolean).join(" · "),
    severity,
  };
}

// Returns null unless a card or a PIN has just been judged. While a face is in view, that has priority,
// so that it is never shown under another person's name.
function describeReaderDecision(preview, clock) {
  const decision = preview?.reader_decision;
  if (!decision || preview.visit || preview.enrolling) return null;
  return Date.parse(clock) - Date.parse(decision.time) < READER_DECISION_DURATION_MS ? describeDecision(decision) : null;
}

function describeVisit(preview) {
  if (!preview) return { headline: "No live picture" };
  const { door, decision, guidance, enrolling, visit, wait: lockoutSeconds } = preview;
  if (door.problems.recognition || door.problems.camera || door.problems.window) {
    return { headline: "The door cannot see", detail: guidance, severity: "error" };
  }
  if (enrolling) return { headline: `Enrolling ${enrolling}`, detail: guidance };

  const lockoutText = lockoutSeconds > 0 && `Too many tries. The door judges nobody for ${formatCount(lockoutSeconds, "more second")}.`;
  switch (visit) {
    case "checking":
      return { headline: "Checking…", detail: lockoutText || guidance };
    case "passed_over":
      return { headline: "Not being checked", detail: "They must step away, and come back." };
    case "decided":
      return describeDecision(decision, lockoutText);
    default:
      return { headline: guidance, detail: lockoutText };
  }
}
