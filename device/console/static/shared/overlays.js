// The page's single modal dialog and single toast, which any view may show.

import { html, useLayoutEffect, useRef } from "../vendor/htm-preact.js";
import { Message } from "./message.js";
import { createStore } from "./store.js";

const TOAST_DURATION_MS = 6000;

const dialogStore = createStore(null);
const toastStore = createStore(null);
let toastTimerId;

export function openDialog(content) {
  hideErrorToast();
  dialogStore.setValue(content);
}

export const closeDialog = () => document.querySelector("dialog").close();
const hideToast = () => toastStore.setValue(null);

// A persistent toast stays until it is dismissed.
export function showToast(text, { isPersistent = false, isError = false } = {}) {
  clearTimeout(toastTimerId);
  toastStore.setValue({ text, isPersistent, isError });
  if (!isPersistent) toastTimerId = setTimeout(hideToast, TOAST_DURATION_MS);
}

export const showErrorToast = (error) => showToast(error.message, { isPersistent: true, isError: true });

// Call this whenever the cause of an earlier failure may have gone.
export function hideErrorToast() {
  if (toastStore.getValue()?.isError) hideToast();
}

export function Dialog() {
  const content = dialogStore.useValue();
  const dialogRef = useRef();

  useLayoutEffect(() => {
    if (!content) return;
    // New content in an open dialog needs the initial focus too.
    dialogRef.current.close();
    dialogRef.current.showModal();
  }, [content]);

  function handleClose() {
    // The dialog may have been opened again before this event was delivered.
    if (!dialogRef.current.open) dialogStore.setValue(null);
  }

  return html`<dialog ref=${dialogRef} aria-labelledby="dialog-title" onClose=${handleClose}>${content}</dialog>`;
}

export function Toast() {
  const toast = toastStore.useValue();
  return html`<div id="toast" role="status">
    ${toast && html`<p><span><${Message} text=${toast.text} /></span>
      ${toast.isPersistent && html`<button onClick=${hideToast}>Dismiss</button>`}</p>`}
  </div>`;
}
