// Lists, issues and withdraws the named tokens.

import { html } from "../vendor/htm-preact.js";
import { sendRequest } from "../shared/api.js";
import { ConfirmationDialog, DateTimeField, DialogForm, ErrorMessage, InputField, SelectField } from "../shared/controls.js";
import { useDraft } from "../shared/draft.js";
import { capitalise, formatDate, formatTimeLimit } from "../shared/format.js";
import { useLiveState } from "../shared/live.js";
import { openDialog } from "../shared/overlays.js";
import { useResource } from "../shared/resource.js";
import { SecretDialog } from "../shared/secret.js";

const ROLE_DESCRIPTIONS = {
  viewer: "A viewer reads the door's state, its health and the log.",
  operator: "An operator also works the lock and admits visitors.",
  admin: "An admin also changes anyone, sees faces and downloads backups.",
};
const ROLE_OPTIONS = Object.keys(ROLE_DESCRIPTIONS).map((role) => [role, capitalise(role)]);

function describeToken({ role, made, expires, has_expired: hasExpired }) {
  const expiry = expires ? `, ${hasExpired ? "expired" : "until"} ${formatTimeLimit(expires)}` : "";
  return `${capitalise(role)} since ${formatDate(made)}${expiry}`;
}

export function TokensCard() {
  const { data: holders, error } = useResource("tokens", ["events"]);
  // The door's own token has no name, and only it may manage the others.
  const canManageTokens = !useLiveState().administrator;
  const renderHolder = (holder) => html`<li key=${holder.name}>
    <div><b>${holder.name}</b> <span class="muted">${describeToken(holder)}</span></div>
    ${canManageTokens && html`<button class="text-button" aria-label="Withdraw the token of ${holder.name}"
      onClick=${() => openDialog(html`<${WithdrawTokenDialog} name=${holder.name} />`)}>Withdraw…</button>`}
  </li>`;
  return html`<section class="card" id="tokens">
    <div class="heading">
      <h2>Tokens</h2>
      ${canManageTokens && html`<button onClick=${() => openDialog(html`<${IssueTokenDialog} />`)}>Give a token…</button>`}
    </div>
    <p class="muted">${canManageTokens
      ? "Give each person a token of their own, so that the log names them and one can be withdrawn."
      : "Only the door's own token can give and withdraw tokens."}</p>
    <${ErrorMessage} error=${error} />
    <ul class="rows">${holders?.map(renderHolder)}</ul>
  </section>`;
}

function IssueTokenDialog() {
  const defaults = { role: "viewer" };
  const { draft, bindField } = useDraft(defaults);
  const request = { ...defaults, ...draft };

  async function issueToken() {
    const { token } = await sendRequest("POST", "tokens", request);
    openDialog(html`<${SecretDialog} label="Token" secret=${token} holderName=${request.name} />`);
  }

  return html`<${DialogForm} title="Give a token" submitLabel="Make the token" onSubmit=${issueToken}>
    <${InputField} label="Name" required ...${bindField("name")} />
    <${SelectField} label="Role" options=${ROLE_OPTIONS} ...${bindField("role")} />
    <p class="muted">${ROLE_DESCRIPTIONS[request.role]}</p>
    <${DateTimeField} label="Last day (optional)" ...${bindField("expires")} />
  <//>`;
}

function WithdrawTokenDialog({ name }) {
  return html`<${ConfirmationDialog} title="Withdraw a token" submitLabel="Withdraw" action=${() => sendRequest("DELETE", "tokens", { name })}>
    <p>${name} is signed out at once, and their token no longer works.</p>
  <//>`;
}
