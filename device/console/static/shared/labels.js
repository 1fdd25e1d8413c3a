// The text for the API's denial reasons, alarms, lock states and events.
//
// A severity is a CSS class: "success", "warning", "error", or "" for none.

import { capitalise, formatIdentifier, replaceUnderscores } from "./format.js";

const DENIAL_REASONS = {
  unknown: "not recognised",
  ambiguous: "too like two people",
  sunglasses: "not recognised; take off the sunglasses",
  mask: "not recognised; take off the mask",
  not_live: "a picture, not a face",
  no_answer_to_lights: "no response to the liveness challenge",
  wrong_answer_to_lights: "wrong response to the liveness challenge",
  poor_quality: "too poor a picture",
  other_door: "not for this door",
  not_opened: "the lock did not open",
  unknown_pin: "unknown PIN",
  face_not_verified: "not the face of that card or PIN",
  second_credential_missing: "no second credential",
};
// By the reason of a grant. A grant by face alone has no detail.
const GRANT_DETAILS = {
  card: "By card",
  pin: "By PIN",
  face_and_pin: "By face and PIN",
  face_and_card: "By face and card",
  card_and_pin: "By card and PIN",
};
const ALARMS = {
  fire_alarm: "The fire alarm is on.",
  tamper: "The enclosure is open.",
  forced_open: "The door was forced open.",
  held_open: "The door has been open too long.",
  exit_stuck: "The exit button seems to be stuck.",
};
const LOCK_STATES = {
  shut: { text: "Locked", severity: "" },
  open: { text: "Unlocked", severity: "success" },
  unknown: { text: "May be open", severity: "error" },
  panel: { text: "Run by the panel", severity: "" },
  none: { text: "No lock", severity: "warning" },
};

export const describeDenialReason = (reason) => capitalise(DENIAL_REASONS[reason] ?? replaceUnderscores(reason));
export const describeAlarm = (alarm) => ALARMS[alarm] ?? formatIdentifier(alarm);

// Returns `{ text, severity }`.
export function describeLockState(doorState) {
  if (doorState.lock === "panel" && doorState.problems.lock) return { text: "No panel", severity: "error" };
  if (doorState.lock === "shut" && doorState.lockdown) return { text: "Lockdown", severity: "error" };
  return LOCK_STATES[doorState.lock];
}

// Returns `{ headline, detail, severity }`.
export function describeEvent({ event, reason }) {
  if (event === "granted") return { headline: "Granted", detail: GRANT_DETAILS[reason], severity: "success" };
  if (event === "denied") {
    return { headline: "Refused", detail: reason && describeDenialReason(reason), severity: "error" };
  }
  if (event === "pin_changed") return { headline: "PIN changed", detail: reason, severity: "" };
  const isFault = event in ALARMS || event.endsWith("failed") || ["not_opened", "sign_in_locked_out"].includes(event);
  return { headline: formatIdentifier(event), detail: reason, severity: isFault ? "error" : "" };
}
