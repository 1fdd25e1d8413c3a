// Buttons, fields and forms.
//
// Each field takes `value`, and calls `onChange` with the new value. Buttons use `aria-disabled`,
// because the `disabled` attribute would take the keyboard focus away from a busy one.

import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.js";
import { Message } from "./message.js";
import { closeDialog, hideErrorToast, showErrorToast } from "./overlays.js";

// Returns `{ runAction, isBusy, error }`. `runAction` ignores an action while another is running.
export function useActionRunner() {
  const [status, setStatus] = useState({});
  const isBusyRef = useRef(false);

  async function runAction(action) {
    if (isBusyRef.current) return;
    isBusyRef.current = true;
    setStatus({ isBusy: true });
    try {
      await action();
      setStatus({});
    } catch (error) {
      setStatus({ error });
    }
    isBusyRef.current = false;
  }

  return { ...status, runAction };
}

// A button for use outside dialogs. An error from `action` is shown as a toast.
// Unless it `isRepeatable`, it ignores a press while `action` is running.
export function ActionButton({ action, isDisabled = false, isRepeatable = false, children, ...attributes }) {
  const { runAction, isBusy } = useActionRunner();

  async function performAction() {
    hideErrorToast();
    try {
      await action();
    } catch (error) {
      showErrorToast(error);
    }
  }

  function handleClick() {
    if (isDisabled) return;
    if (isRepeatable) performAction();
    else runAction(performAction);
  }

  return html`<button type="button" class=${isRepeatable ? "repeatable" : null} aria-disabled=${String(Boolean(isDisabled || isBusy))}
    onClick=${handleClick} ...${attributes}>${children}</button>`;
}

export function ErrorMessage({ error }) {
  return html`<p role="alert" class="error-message">${error && html`<${Message} text=${error.message} />`}</p>`;
}

// The content of a dialog. Without a `submitLabel`, it can only be closed.
// Pass a `runner` from `useActionRunner` to share the busy state and the error with other buttons.
// A `notice` is one sentence that stays in sight above the buttons.
export function DialogForm({ title, submitLabel, submitClass = "primary", onSubmit, closeLabel = "Cancel", focusesClose, extraButton, notice, runner, children }) {
  const defaultRunner = useActionRunner();
  const { runAction, isBusy, error } = runner ?? defaultRunner;
  const formRef = useRef();

  useLayoutEffect(() => {
    // An error may be long, so it scrolls with the fields instead of covering them.
    if (error) formRef.current.querySelector(":scope > .error-message").scrollIntoView({ block: "nearest" });
  }, [error]);

  function handleSubmit(event) {
    event.preventDefault();
    if (submitLabel) runAction(onSubmit);
  }

  return html`<form onSubmit=${handleSubmit} class="stack" ref=${formRef}>
    <h2 id="dialog-title">${title}</h2>
    ${children}
    <${ErrorMessage} error=${error} />
    <div class="actions">
      <p role="status" class="callout">${notice}</p>
      <div class="row">
        ${submitLabel && html`<button key="submit" class=${submitClass} aria-disabled=${String(Boolean(isBusy))}>${submitLabel}</button>`}
        <button key="close" type="button" autofocus=${focusesClose} onClick=${closeDialog}>${closeLabel}</button>
        ${extraButton}
      </div>
    </div>
  </form>`;
}

// Asks before `action` runs. The focus starts on Cancel, so that a second Enter changes nothing.
export function ConfirmationDialog({ action, ...properties }) {
  return html`<${DialogForm} submitClass="danger" focusesClose onSubmit=${() => action().then(closeDialog)} ...${properties} />`;
}

export function InputField({ label, value, onChange, ...attributes }) {
  return html`<label class="field">${label}
    <input autocomplete="off" value=${value ?? ""} onInput=${(event) => onChange(event.target.value)} ...${attributes} />
  </label>`;
}

// `options` is a list of `[value, text]` pairs.
export function SelectField({ label, value, onChange, options }) {
  const renderOption = ([optionValue, text]) =>
    html`<option key=${optionValue} value=${optionValue} selected=${optionValue === (value ?? "")}>${text}</option>`;
  return html`<label class="field">${label}
    <select onChange=${(event) => onChange(event.target.value)}>${options.map(renderOption)}</select>
  </label>`;
}

export function Checkbox({ label, value, onChange, ...attributes }) {
  return html`<label class="checkbox">
    <input type="checkbox" checked=${Boolean(value)} onChange=${(event) => onChange(event.target.checked)} ...${attributes} />${label}
  </label>`;
}

// `value` lists the checked `names`. If it is null, only `children` are shown.
export function CheckboxGroup({ legend, names, value, onChange, children }) {
  function renderCheckbox(name) {
    const handleChange = (isChecked) => onChange(isChecked ? [...value, name] : value.filter((other) => other !== name));
    return html`<${Checkbox} key=${name} label=${name} value=${value.includes(name)} onChange=${handleChange} />`;
  }

  return html`<fieldset><legend>${legend}</legend><div class="row">
    ${children}
    ${value && names.map(renderCheckbox)}
  </div></fieldset>`;
}

// A `value` of null means every door, including those that join the site later.
export function DoorPicker({ site, value, onChange }) {
  return html`<${CheckboxGroup} legend="Doors" names=${site.doors} value=${value} onChange=${onChange}>
    <${Checkbox} label="Every door" value=${!value} onChange=${(isChecked) => onChange(isChecked ? null : [])} />
  <//>`;
}

// A date with an optional time: "2027-12-31" or "2027-12-31 17:30".
export function DateTimeField({ label, value, onChange, isRequired = false }) {
  // `value` is empty while the date is being retyped, so the time is kept here until then.
  const [pendingTime, setPendingTime] = useState("");
  const [isIncomplete, setIsIncomplete] = useState(false);
  const [date, time = ""] = value ? value.split(" ") : ["", pendingTime];

  function updateValue(newDate, newTime) {
    setPendingTime(newDate ? "" : newTime);
    onChange(newDate && `${newDate} ${newTime}`.trim());
  }

  // A browser reports a partly typed input, such as a time without AM or PM, as an empty one.
  function checkCompleteness({ currentTarget }) {
    setIsIncomplete([...currentTarget.querySelectorAll("input")].some((input) => input.validity.badInput));
  }

  return html`<div class="date-time" onKeyUp=${checkCompleteness} onInput=${checkCompleteness}>
    <${InputField} label=${label} type="date" max="9000-12-31" required=${isRequired || time !== ""} value=${date} onChange=${(newDate) => updateValue(newDate, time)} />
    <input type="time" aria-label="${label}, time" value=${time} onInput=${(event) => updateValue(date, event.target.value)} />
    ${(isIncomplete || (time && !date)) && html`<p role="status" class="warning">This is incomplete. Fill in every part, with any AM or PM, or clear it.</p>`}
  </div>`;
}

export function FileField({ label, onChange, ...attributes }) {
  // Without this, choosing a file again after it was saved would fire no change event.
  function clearSelection({ target }) {
    target.value = "";
    onChange([]);
  }

  return html`<label class="field">${label}
    <input type="file" multiple onClick=${clearSelection} onChange=${(event) => onChange([...event.target.files])} ...${attributes} />
  </label>`;
}

// A button is disabled when its handler is falsy.
export function Pagination({ previousLabel, onPrevious, nextLabel, onNext, children }) {
  return html`<div class="row pagination">
    <span class="muted">${children}</span>
    <${ActionButton} isRepeatable isDisabled=${!onPrevious} action=${onPrevious}>${previousLabel}<//>
    <${ActionButton} isRepeatable isDisabled=${!onNext} action=${onNext}>${nextLabel}<//>
  </div>`;
}
