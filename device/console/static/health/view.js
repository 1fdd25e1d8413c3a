import { html } from "../vendor/htm-preact.js";
import { downloadFile } from "../shared/api.js";
import { ActionButton, ErrorMessage } from "../shared/controls.js";
import { capitalise, formatDateTime, formatIdentifier, formatTime } from "../shared/format.js";
import { useLiveState, useStreamExtra } from "../shared/live.js";
import { Message } from "../shared/message.js";
import { showToast } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { usePermissions } from "../shared/roles.js";
import { CameraViewCard } from "./camera-view.js";
import { TokensCard } from "./tokens.js";

const ISO_TIME = /\d{4}-\d\d-\d\dT[\d:.]+[+-]\d\d:\d\d/g;

// Returns `{ text, severity, rank }`. Findings are listed in the order of `rank`.
function classifyFinding({ ok, warning }) {
  if (!ok) return { text: "Problem", severity: "error", rank: 0 };
  if (warning) return { text: "Warning", severity: "warning", rank: 1 };
  return { text: "Working", severity: "success", rank: 2 };
}

export function HealthView() {
  const { isAdmin } = usePermissions();
  return html`<div class="health">
    <${FindingsCard} />
    <div class="stack"><${CalibrationCard} />${isAdmin && html`<${CameraViewCard} /><${BackupCard} /><${TokensCard} />`}</div>
  </div>`;
}

function FindingsCard() {
  useStreamExtra("slow_checks");
  const { preview, quick_findings: quickFindings, slow_findings: slowFindings, slow_checks_time: slowChecksTime } = useLiveState();
  const findings = [...(quickFindings ?? []), ...(slowFindings ?? [])];
  findings.sort((first, second) => classifyFinding(first).rank - classifyFinding(second).rank);
  const isComplete = quickFindings && slowFindings;
  return html`<section class="card" id="findings">
    <div class="heading">
      <h2>Components</h2>
      ${slowFindings && html`<span class="muted">Stored files were checked at ${formatTime(slowChecksTime)}</span>`}
    </div>
    <ul class="rows">${findings.map((finding) => html`<${FindingRow} key=${finding.part} finding=${finding} />`)}</ul>
    ${!isComplete && html`<p class="muted">${preview ? "Checking the stored files…" : "Nothing is known until the service answers."}</p>`}
  </section>`;
}

function FindingRow({ finding }) {
  const { text, severity } = classifyFinding(finding);
  const detail = capitalise(finding.detail.replace(ISO_TIME, formatDateTime));
  return html`<li>
    <span class="badge ${severity}">${text}</span>
    <div><b>${formatIdentifier(finding.part)}</b> <p class="muted"><${Message} text=${detail} /></p></div>
  </li>`;
}

function CalibrationCard() {
  const { data: calibration, error } = useResource("calibration/verdict", [], useLiveState().slow_checks_time);
  const renderMeasurement = ([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`;
  return html`<section class="card" id="calibration">
    <div class="heading">
      <h2>Calibration</h2>
      ${calibration && html`<span class="badge ${calibration.advice.length > 0 ? "warning" : "success"}">${capitalise(calibration.verdict)}</span>`}
    </div>
    <${ErrorMessage} error=${error} />
    ${calibration?.advice.map((text) => html`<p class="callout">${text}</p>`)}
    ${calibration && html`<dl>${Object.entries(calibration.facts).map(renderMeasurement)}</dl>`}
    ${calibration === null && html`<p class="muted">No verdict is stored as text. Calibrating again stores one.</p>`}
    <a href="/api/calibration" target="_blank">Open the report's picture</a>
  </section>`;
}

async function downloadBackup() {
  const omissions = (await downloadFile("backup")).get("Backup-Omissions");
  if (omissions) showToast(`The backup was downloaded, but it is incomplete.\n${decodeURIComponent(omissions)}`, { isPersistent: true });
}

function BackupCard() {
  return html`<section class="card">
    <div class="heading"><h2>Backup</h2><${ActionButton} action=${downloadBackup}>Download a backup<//></div>
    <p class="muted">It holds the people with their faces, the log, the calibration and the models.
      ${" "}It holds no settings, keys, tokens or passwords. It is not encrypted, so keep it safe.</p>
  </section>`;
}
