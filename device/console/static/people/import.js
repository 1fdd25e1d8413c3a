// The dialog that imports a roster file, photos or both. Its first step chooses the files and the
// options. Its second shows their dry run, and applies that same request.

import { html, useLayoutEffect, useRef, useState } from "../vendor/htm-preact.js";
import { readFiles, uploadFiles } from "../shared/api.js";
import { Checkbox, DialogForm, FileField, InputField, useActionRunner } from "../shared/controls.js";
import { useDraft } from "../shared/draft.js";
import { useLiveState } from "../shared/live.js";
import { IMPORT_LABELS } from "../shared/message.js";
import { useOperation } from "../shared/operations.js";
import { openDialog } from "../shared/overlays.js";
import { ImportSummary } from "./import-summary.js";

function splitAtSemicolons(text = "") {
  return text.split(";").map((item) => item.trim()).filter(Boolean);
}

// Returns `[heading, role]` for "Contract end = expires".
function parseColumnMapping(text) {
  const [, heading, role] = text.match(/^(.*?)\s*=?\s*(\w*)$/);
  return [heading, role];
}

// Converts the values of the option fields to the request's fields.
function buildImportOptions(draft) {
  return {
    ...draft,
    ignore: splitAtSemicolons(draft.ignore),
    columns: Object.fromEntries(splitAtSemicolons(draft.columns).map(parseColumnMapping)),
  };
}

export function ImportDialog() {
  const [files, setFiles] = useState([]);
  const [directoryFiles, setDirectoryFiles] = useState([]);
  const { draft, bindField } = useDraft();
  // A dry run's `response`, with the `options` and the `uploads` that were sent for it.
  const [preview, setPreview] = useState(null);
  const [confirmedNames, setConfirmedNames] = useState([]);
  const [isApplying, setIsApplying] = useState(false);
  const { revision } = useLiveState();
  const runner = useActionRunner();
  const operation = useOperation();

  const sendImport = (options, uploads) => operation.run((headers) => uploadFiles("import", options, uploads, headers));

  async function previewImport() {
    const uploads = preview?.uploads ?? (await readFiles([...files, ...directoryFiles]));
    const options = { ...(preview?.options ?? buildImportOptions(draft)), confirm: confirmedNames };
    setPreview({ options, uploads, response: await sendImport({ ...options, dry_run: true }, uploads) });
  }

  async function applyImport() {
    setIsApplying(true);
    try {
      const response = await sendImport({ ...preview.options, revision: preview.response.revision }, preview.uploads);
      openDialog(html`<${ImportResultDialog} response=${response} wasStopped=${operation.isCancelled} />`);
    } finally {
      setIsApplying(false);
    }
  }

  async function discardPreview() {
    setPreview(null);
    setConfirmedNames([]);
  }

  const bindConfirmation = (name) => ({
    value: confirmedNames.includes(name),
    onChange: (isChecked) => setConfirmedNames(isChecked ? [...confirmedNames, name] : confirmedNames.filter((other) => other !== name)),
  });

  const staleReason = preview && !isApplying && findStaleReason(preview, revision, confirmedNames);
  // Applying has a button of its own, so that it never replaces "Preview" under the pointer or the focus.
  const applyButton = preview && html`<button type="button" class="primary" aria-disabled=${String(Boolean(staleReason || runner.isBusy))}
    onClick=${() => staleReason || runner.runAction(applyImport)}>Apply these changes</button>`;
  return html`<${DialogForm} title="Import people" runner=${runner} onSubmit=${previewImport} extraButton=${applyButton}
    submitLabel=${preview ? "Preview again" : "Preview"} submitClass=${preview && !staleReason ? "" : "primary"}
    closeLabel=${isApplying ? "Stop" : "Cancel"} notice=${staleReason}>
    <fieldset class="stack" hidden=${Boolean(preview)} disabled=${Boolean(preview)}>
      <p>Choose a CSV or Excel roster, photos named after each person, or both.</p>
      <${FileField} label=${IMPORT_LABELS["--csv"]} onChange=${setFiles} />
      <${FileField} label="Or a directory that holds them" webkitdirectory onChange=${setDirectoryFiles} />
      <${ImportOptions} bindField=${bindField} />
    </fieldset>
    ${preview && html`<${ImportPreview} response=${preview.response} bindConfirmation=${bindConfirmation} onBack=${() => runner.runAction(discardPreview)} />`}
  <//>`;
}

function findStaleReason({ options, response }, revision, confirmedNames) {
  if (response.revision !== revision?.people) return "People have been changed since the preview. Preview it again.";
  if (options.confirm !== confirmedNames) return "Preview it again to see what you have confirmed.";
  return null;
}

function ImportOptions({ bindField }) {
  return html`<details>
    <summary>Options</summary>
    <div class="stack compact">
      <${Checkbox} label=${IMPORT_LABELS["--disable-missing"]} ...${bindField("disable_missing")} />
      <${Checkbox} label=${IMPORT_LABELS["--bring-back"]} ...${bindField("bring_back")} />
      <${Checkbox} label=${IMPORT_LABELS["--without-photos"]} ...${bindField("without_photos")} />
      <${Checkbox} label=${IMPORT_LABELS["--ignore-other-columns"]} ...${bindField("ignore_others")} />
      <${InputField} label=${IMPORT_LABELS["--column"]} placeholder="Contract end=expires; Badge=card" ...${bindField("columns")} />
      <${InputField} label=${IMPORT_LABELS["--ignore-column"]} placeholder="Email; Phone" ...${bindField("ignore")} />
      <${InputField} label=${IMPORT_LABELS["--sheet"]} placeholder="Every sheet" ...${bindField("sheet")} />
      <${InputField} label=${IMPORT_LABELS["--encoding"]} placeholder="Unicode or cp1252" ...${bindField("encoding")} />
    </div>
  </details>`;
}

function ImportPreview({ response, bindConfirmation, onBack }) {
  const elementRef = useRef();
  useLayoutEffect(() => {
    elementRef.current.closest("dialog").scrollTo(0, 0);
    elementRef.current.focus({ preventScroll: true });
  }, [response]);
  return html`<div class="stack compact" tabindex="-1" ref=${elementRef}>
    <button type="button" class="text-button" onClick=${onBack}>Change the files or options</button>
    <${ImportSummary} response=${response} verb="would change" bindConfirmation=${bindConfirmation} />
  </div>`;
}

function ImportResultDialog({ response, wasStopped }) {
  return html`<${DialogForm} title="Imported" closeLabel="Close">
    ${wasStopped && html`<p class="callout">The import had begun when you stopped it. These changes were made.</p>`}
    <${ImportSummary} response=${response} verb="changed" />
  <//>`;
}
