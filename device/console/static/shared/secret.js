import { html, useState } from "../vendor/htm-preact.js";
import { DialogForm, useActionRunner } from "./controls.js";

// Shows a token or a PIN that has just been issued, and of which the door keeps only a hash.
export function SecretDialog({ label, secret, holderName }) {
  const [isCopied, setIsCopied] = useState(false);
  const runner = useActionRunner();
  const copySecret = () => navigator.clipboard.writeText(secret).then(() => setIsCopied(true));
  return html`<${DialogForm} title="${label} for ${holderName}" closeLabel="Close" runner=${runner}>
    <p>Pass this on now, since it cannot be shown again.</p>
    <label class="field">${label}<input readonly value=${secret} onFocus=${(event) => event.target.select()} /></label>
    <div class="row">
      <button type="button" onClick=${() => runner.runAction(copySecret)}>Copy</button>
      <span role="status" class="muted">${isCopied && "Copied."}</span>
    </div>
  <//>`;
}
