// Page-wide rules for the keyboard focus and for repeated input. Importing this module applies them.

// The focused element, followed by the cards and dialogs that contain it, innermost first.
let focusPath = [];

function recordFocusPath(event) {
  const containers = event.composedPath().filter((node) => node.matches?.("section, dialog, main"));
  focusPath = [event.target, ...containers];
}

// When the focused element is removed, its container takes the focus. Another control never does,
// because the next key press would activate it.
function restoreFocus() {
  const [element, ...containers] = focusPath;
  if (!element || element.checkVisibility() || ![document.body, element].includes(document.activeElement)) return;
  const container = containers.find((candidate) => candidate.checkVisibility()) ?? document.querySelector("main");
  container.tabIndex = -1;
  container.focus({ preventScroll: true });
}

function cancelEvent(event) {
  event.preventDefault();
  event.stopPropagation();
}

// The second click of a double click would hit whichever button the first one put under the pointer.
function ignoreRepeatedClick(event) {
  if (event.detail > 1 && event.target.closest("button:not(.repeatable)")) cancelEvent(event);
}

// A held Enter key would open a dialog and then submit it.
function ignoreHeldEnter(event) {
  if (event.repeat && event.key === "Enter") cancelEvent(event);
}

document.addEventListener("focusin", recordFocusPath);
document.addEventListener("click", ignoreRepeatedClick, { capture: true });
document.addEventListener("keydown", ignoreHeldEnter, { capture: true });
new MutationObserver(restoreFocus).observe(document.body, { childList: true, subtree: true });
