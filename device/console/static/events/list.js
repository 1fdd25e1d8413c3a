import { html } from "../vendor/htm-preact.js";
import { formatDate, formatTime, getIsoDate } from "../shared/format.js";
import { describeEvent } from "../shared/labels.js";
import { Message } from "../shared/message.js";

// Lists `events` in their order, under a heading for each day.
export function EventList({ events, showsDoor }) {
  if (events.length === 0) return html`<p class="muted">There are no such events.</p>`;
  const entriesByDate = Map.groupBy(events, (entry) => getIsoDate(entry.time));
  return [...entriesByDate].map(([date, entries]) => html`<div key=${date}>
    <h3>${formatDate(date)}</h3>
    <ul class="rows events">${entries.map((entry) => html`<${EventRow} key=${entry.id} entry=${entry} showsDoor=${showsDoor} />`)}</ul>
  </div>`);
}

function EventRow({ entry, showsDoor }) {
  const { headline, detail, severity } = describeEvent(entry);
  const source = [showsDoor && entry.door && `at ${entry.door}`, entry.by && `by ${entry.by}`].filter(Boolean).join(" · ");
  return html`<li>
    <time datetime=${entry.time}>${formatTime(entry.time)}</time>
    <div>
      <span><b class=${severity}>${headline}</b> <bdi>${entry.name}</bdi> ${detail && html`<span class="muted"><${Message} text=${detail} /></span>`}</span>
      ${source && html` <span class="muted source">${source}</span>`}
    </div>
  </li>`;
}
