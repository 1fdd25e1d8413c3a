// Formats text, numbers and times.
//
// Times are cut from the door's ISO 8601 strings, so they stay in its time zone and not the browser's.

const WEEKDAYS = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const replaceUnderscores = (identifier) => identifier.replaceAll("_", " ");
export const formatIdentifier = (identifier) => capitalise(replaceUnderscores(identifier));

export const formatNumber = (number) => number.toLocaleString("en");

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

export const getIsoDate = (isoTime) => isoTime.slice(0, 10);
export const formatTime = (isoTime) => isoTime.slice(11, 19);
export const formatUtcOffset = (isoTime) => `UTC${isoTime.slice(-6)}`;
export const formatDateTime = (isoTime) => `${formatDate(isoTime)}, ${isoTime.slice(11, 16)}`;

// `limit` is a start or an expiry: a date, with or without a time.
export const formatTimeLimit = (limit) => (limit === getIsoDate(limit) ? formatDate(limit) : formatDateTime(limit));

// A date without a time is parsed as UTC.
const parseDate = (isoTime) => new Date(getIsoDate(isoTime));

export function formatDayAndMonth(isoTime) {
  const date = parseDate(isoTime);
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`;
}

export function formatDate(isoTime) {
  const date = parseDate(isoTime);
  return `${WEEKDAYS[date.getUTCDay()]} ${formatDayAndMonth(isoTime)} ${date.getUTCFullYear()}`;
}
