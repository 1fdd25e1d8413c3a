// A weekly schedule, as text with a picker below it. The text is what is saved, and only the server parses it.
//
// A period is `{ days, start, end }`, with Monday as day 0 and times in minutes after midnight.

import { html, useState } from "../vendor/htm-preact.js";
import { buildQuery } from "./api.js";
import { InputField } from "./controls.js";
import { useResource } from "./resource.js";

const DAY_NAMES = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const MINUTES_PER_DAY = 24 * 60;
const MS_PER_MINUTE = 60_000;
const DEFAULT_PERIOD = { days: [0, 1, 2, 3, 4], start: 8 * 60, end: 18 * 60 };

function formatMinutes(minutes) {
  const padNumber = (number) => String(number).padStart(2, "0");
  return `${padNumber(Math.floor(minutes / 60))}:${padNumber(minutes % 60)}`;
}

function formatTwelveHourTime(minutes) {
  const hour = Math.floor(minutes / 60) % 24;
  return `${hour % 12 || 12}${formatMinutes(minutes).slice(2)}${hour < 12 ? "am" : "pm"}`;
}

function formatPeriod({ days, start, end }) {
  const dayNames = days.map((day) => DAY_NAMES[day]).join(",");
  const endMinutes = end || MINUTES_PER_DAY;
  // The parser refuses "09:00-05:00", which may mean 5pm, so an overnight period says am or pm.
  const format = endMinutes <= start ? formatTwelveHourTime : formatMinutes;
  return `${dayNames} ${format(start)}-${format(endMinutes)}`;
}

export function ScheduleField({ label = "Hours", value, onChange, placeholder = "Any time" }) {
  // The picker's last output. While `value` equals its text, the server need not parse that.
  const [picked, setPicked] = useState(null);
  const isFromPicker = picked !== null && picked.text === value;
  const parsed = useResource(value && !isFromPicker && `hours?${buildQuery({ text: value })}`);
  const periods = isFromPicker ? picked.periods : (parsed.data ?? []);

  function setPeriods(newPeriods) {
    const text = newPeriods.map(formatPeriod).join("; ");
    setPicked({ text, periods: newPeriods });
    onChange(text);
  }

  return html`<div class="stack compact">
    <${InputField} label=${label} value=${value} onChange=${onChange} placeholder=${placeholder} />
    ${periods.map((period, index) => html`<${PeriodPicker} period=${period} label="Period ${index + 1}"
      onChange=${(newPeriod) => setPeriods(periods.with(index, newPeriod))}
      onRemove=${() => setPeriods(periods.toSpliced(index, 1))} />`)}
    <button type="button" class="text-button" onClick=${() => setPeriods([...periods, DEFAULT_PERIOD])}>
      ${periods.length > 0 ? "Add more hours" : "Pick days and times"}
    </button>
  </div>`;
}

function PeriodPicker({ period, label, onChange, onRemove }) {
  function toggleDay(day) {
    const days = period.days.includes(day) ? period.days.filter((other) => other !== day) : [...period.days, day].sort();
    // The last day cannot be removed, because a period without days is parsed as every day.
    if (days.length > 0) onChange({ ...period, days });
  }

  function renderDayButton(name, day) {
    return html`<button type="button" class="repeatable" aria-pressed=${String(period.days.includes(day))} onClick=${() => toggleDay(day)}>${name}</button>`;
  }

  function renderTimeInput(inputLabel, key) {
    function handleInput({ target }) {
      if (target.value) onChange({ ...period, [key]: target.valueAsNumber / MS_PER_MINUTE });
    }
    return html`<input type="time" aria-label=${inputLabel} required value=${formatMinutes(period[key] % MINUTES_PER_DAY)} onInput=${handleInput} />`;
  }

  return html`<div class="period" role="group" aria-label=${label}>
    <div class="days">${DAY_NAMES.map(renderDayButton)}</div>
    <div class="row">${renderTimeInput("Begins", "start")} to ${renderTimeInput("Ends", "end")}
      <button type="button" class="text-button" onClick=${onRemove}>Drop</button>
    </div>
  </div>`;
}
