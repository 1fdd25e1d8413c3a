import { html } from "../vendor/htm-preact.js";
import { ErrorMessage } from "../shared/controls.js";
import { useLiveState } from "../shared/live.js";
import { useResource } from "../shared/resource.js";
import { usePermissions } from "../shared/roles.js";
import { EventList } from "../events/list.js";
import { LivePictures, VisitStatus } from "./camera.js";
import { LockCard } from "./lock.js";
import { SimulatorCard } from "./simulator.js";
import { SiteCard } from "./site.js";

export function DoorView() {
  const { preview, simulated, site } = useLiveState();
  const { isAdmin, canOperate } = usePermissions();
  return html`<div class="door">
    <section class="card" id="camera" aria-label="Camera">
      <${VisitStatus} preview=${preview} />
      ${isAdmin && html`<${LivePictures} preview=${preview} />`}
    </section>
    ${simulated && canOperate && html`<${SimulatorCard} preview=${preview} />`}
    <${LockCard} doorState=${preview?.door} />
    <${LatestEventsCard} />
    ${site && html`<${SiteCard} />`}
  </div>`;
}

function LatestEventsCard() {
  const { data: page, error } = useResource("pages/events?last=5", ["people", "events"]);
  return html`<section class="card" id="latest">
    <div class="heading"><h2>Latest events</h2><a href="#events">See all</a></div>
    <${ErrorMessage} error=${error} />
    ${page && html`<${EventList} events=${page.events} />`}
  </section>`;
}
