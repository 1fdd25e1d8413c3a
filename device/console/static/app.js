// The page's layout and navigation. Names and messages are always rendered as text, never as markup.

import { html, render, useEffect, useLayoutEffect, useRef } from "./vendor/htm-preact.js";
import "./shared/focus.js";
import { formatTime } from "./shared/format.js";
import { describeAlarm, describeLockState } from "./shared/labels.js";
import { useLiveState } from "./shared/live.js";
import { useLocation } from "./shared/location.js";
import { Dialog, Toast, hideErrorToast } from "./shared/overlays.js";
import { usePermissions } from "./shared/roles.js";
import { DoorView } from "./door/view.js";
import { EventsView } from "./events/view.js";
import { HealthView } from "./health/view.js";
import { PeopleView } from "./people/view.js";

const VIEWS = { Door: DoorView, People: PeopleView, Events: EventsView, Health: HealthView };

function App() {
  const liveState = useLiveState();
  const { view } = useLocation();
  const { canOperate } = usePermissions();
  const headingRef = useRef();
  const viewNames = Object.keys(VIEWS).filter((name) => canOperate || name !== "People");
  const viewName = viewNames.find((name) => name.toLowerCase() === view) ?? "Door";

  useErrorExpiry(liveState);
  useLayoutEffect(() => {
    addEventListener("hashchange", () => {
      hideErrorToast();
      headingRef.current?.focus();
      scrollTo(0, 0);
    });
  }, []);
  useEffect(() => {
    document.title = `${viewName} · lensfr`;
  }, [viewName]);

  const hasFault = [liveState.quick_findings, liveState.slow_findings].some((findings) => findings?.some((finding) => !finding.ok));
  const links = viewNames.map(
    (name) => html`<a href="#${name.toLowerCase()}" aria-current=${name === viewName ? "page" : null}>
      ${name}${name === "Health" && hasFault && html`<span class="fault-indicator" role="img" aria-label="has a problem" />`}
    </a>`,
  );
  return html`
    <header>
      <b class="brand">lensfr</b>
      <nav aria-label="Views">${liveState.role && links}</nav>
      <${StatusSummary} liveState=${liveState} />
      <form method="post" action="/sign-out">
        <button class="text-button">Sign out${liveState.administrator && html`<span class="wide-only"> ${liveState.administrator}</span>`}</button>
      </form>
    </header>
    <main>
      <h1 class="visually-hidden" tabindex="-1" ref=${headingRef}>${viewName}</h1>
      ${liveState.clock && html`<${VIEWS[viewName]} />`}
    </main>
    <aside class="notices" aria-label="Notices">
      <${Toast} />
      <div role="alert" class="banners"><${Banners} liveState=${liveState} /></div>
    </aside>
    <${Dialog} />
  `;
}

// Returns a name for each current condition that can be the cause of a failed request.
function listFailureCauses({ preview }) {
  if (!preview) return ["no answer"];
  const { lockdown, alarms, problems } = preview.door;
  return [lockdown && "lockdown", ...alarms, ...Object.keys(problems)].filter(Boolean);
}

// Hides an error toast when one of its possible causes has ended.
function useErrorExpiry(liveState) {
  const causes = listFailureCauses(liveState);
  const previousCausesRef = useRef(causes);
  useEffect(() => {
    const hasCauseEnded = previousCausesRef.current.some((cause) => !causes.includes(cause));
    if (liveState.preview && hasCauseEnded) hideErrorToast();
    previousCausesRef.current = causes;
  }, [causes.join()]);
}

function StatusSummary({ liveState }) {
  const { text, severity } = describeStatus(liveState);
  return html`<span id="summary" role="status" class="badge ${severity}">${liveState.simulated && "Simulated · "}${text}</span>`;
}

function describeStatus({ preview, isDisconnected, isConnecting }) {
  if (preview) return describeLockState(preview.door);
  if (isDisconnected) return { text: "No connection", severity: "error" };
  if (isConnecting) return { text: "Connecting…", severity: "" };
  return { text: "No answer", severity: "error" };
}

function Banners({ liveState: { preview, clock, isDisconnected, isConnecting } }) {
  if (isDisconnected) {
    const lastUpdate = clock ? ` What you see was last true at ${formatTime(clock)}.` : "";
    return html`<p><b>There is no connection to the door.</b>${lastUpdate} Trying again…</p>`;
  }
  if (preview) return preview.door.alarms.map((alarm) => html`<p><b>${describeAlarm(alarm)}</b></p>`);
  if (isConnecting) return null;
  return html`<p><b>The service is not answering.</b> Its camera and its lock are unknown.</p>`;
}

document.body.replaceChildren();
render(html`<${App} />`, document.body);
