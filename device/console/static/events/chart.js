// Each day's grants, and its denials by reason, as a stacked bar chart and as a table.

import { html } from "../vendor/htm-preact.js";
import { formatCount, formatDate, formatDayAndMonth, formatNumber } from "../shared/format.js";
import { describeDenialReason } from "../shared/labels.js";

const GRANT_COLOUR = "#1d9a78";
// Denial reasons take these in order of frequency. None is green, which means a grant.
const DENIAL_COLOURS = [
  "#d5522a", "#e6a72e", "#9a68c4", "#4a8fd9", "#e377b5", "#8c5a3c", "#8791a0", "#3a4fb0", "#a3195b", "#7fd0ea",
  "#f4a08a", "#d9d04a", "#5e2d91", "#c9b3e6", "#46505c", "#c2a57c", "#8a1c12", "#2b6480", "#f57c00", "#c4cad2",
];
const MAX_AXIS_LABELS = 5;

const computeSum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const countDenials = (day) => computeSum(Object.values(day.refused));

// Returns `{ reason, name, total, colour }` for each denial reason in `days`, most frequent first.
function summariseDenials(days) {
  const reasons = [...new Set(days.flatMap((day) => Object.keys(day.refused)))];
  return reasons
    .map((reason) => ({ reason, name: describeDenialReason(reason), total: computeSum(days.map((day) => day.refused[reason] ?? 0)) }))
    .sort((first, second) => second.total - first.total)
    .map((summary, index) => ({ ...summary, colour: DENIAL_COLOURS[index % DENIAL_COLOURS.length] }));
}

const describeDenials = (day) => summariseDenials([day]).map(({ name, total }) => `${name}: ${formatNumber(total)}`).join(", ");

export function VisitChart({ days }) {
  if (days.length === 0) return html`<p class="muted">That period has no days up to today.</p>`;
  const denials = summariseDenials(days);
  return html`
    <div class="chart">
      <${Bars} days=${days} denials=${denials} />
      <ul class="legend">
        <${LegendItem} name="Granted" colour=${GRANT_COLOUR} total=${computeSum(days.map((day) => day.granted))} />
        <${LegendItem} name="Refused, in all" total=${computeSum(days.map(countDenials))} />
        ${denials.map((summary) => html`<${LegendItem} ...${summary} />`)}
      </ul>
    </div>
    <details><summary>Figures for each day</summary><${DailyTable} days=${days} /></details>
  `;
}

function Bars({ days, denials }) {
  const maxTotal = Math.max(1, ...days.map((day) => day.granted + countDenials(day)));
  const labelInterval = Math.ceil(days.length / MAX_AXIS_LABELS);
  const period = `${formatDate(days[0].day)} to ${formatDate(days.at(-1).day)}`;

  function renderSegment(count, colour) {
    return count > 0 && html`<i style=${{ height: `${(100 * count) / maxTotal}%`, background: colour }} />`;
  }

  function renderBar(day, index) {
    const hasLabel = index % labelInterval === 0 && index + labelInterval / 2 < days.length;
    return html`<div title="${formatDate(day.day)}. Granted: ${day.granted}. Refused: ${countDenials(day)}.">
      ${renderSegment(day.granted, GRANT_COLOUR)}
      ${denials.map(({ reason, colour }) => renderSegment(day.refused[reason], colour))}
      ${hasLabel && html`<span class="muted">${formatDayAndMonth(day.day)}</span>`}
    </div>`;
  }

  return html`<div>
    <p class="muted">${period} · up to ${formatCount(maxTotal, "visit")} a day</p>
    <div class="bars" role="img" aria-label="Visits on each day. The table below has the figures.">${days.map(renderBar)}</div>
  </div>`;
}

function LegendItem({ name, total, colour }) {
  return html`<li><i style=${{ background: colour }} />${name} <b>${formatNumber(total)}</b></li>`;
}

function DailyTable({ days }) {
  const renderRow = (day) => html`<tr key=${day.day}>
    <th scope="row">${formatDate(day.day)}</th>
    <td>${formatNumber(day.granted)}</td>
    <td>${formatNumber(countDenials(day))} <span class="muted">${describeDenials(day)}</span></td>
  </tr>`;
  return html`<table>
    <thead><tr><th>Day</th><th>Granted</th><th>Refused</th></tr></thead>
    <tbody>${days.toReversed().map(renderRow)}</tbody>
  </table>`;
}
