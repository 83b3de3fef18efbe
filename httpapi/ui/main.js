// Sign-in, sign-out, theme selection and startup of the panels.

import { callApi, extractLinkToken, startPolling, token } from "./api.js";
import { refreshBalances } from "./balances.js";
import { byId, onSubmit, setMessage } from "./dom.js";
import { showNodes, showUnreachable } from "./nodes.js";
import { refreshPolicy } from "./policy.js";
import { refreshRules, setEditable } from "./rules.js";
import { refreshTraffic } from "./traffic.js";

const themeKey = "quorumgate.theme";
const signOutReasonKey = "quorumgate.signOutReason";
const signInErrors = {
  401: "This cluster does not recognize that token.",
  403: "That token’s role cannot use the console. Enter a viewer or admin token.",
};

async function signIn(secret) {
  const bearer = await callApi("/v1/whoami", { secret }).catch((error) => {
    if (signInErrors[error.status] && secret === token.get()) token.clear();
    throw new Error(signInErrors[error.status] ?? error.message);
  });
  token.set(secret);
  byId("token").value = "";
  setMessage(byId("bearer"), bearer.name === bearer.role ? bearer.name : `${bearer.name} · ${bearer.role}`);
  byId("sign-in").hidden = true;
  byId("console").hidden = byId("sign-out").hidden = false;
  setEditable(bearer.role === "admin");
  startPolling(1000, refreshStatus);
  startPolling(1000, refreshTraffic);
  startPolling(2000, refreshBalances);
  startPolling(2000, refreshRules);
}

// signOut reloads the page, which discards all cluster data.
function signOut(reason = "") {
  token.clear();
  sessionStorage.setItem(signOutReasonKey, reason);
  location.reload();
}

async function refreshStatus() {
  const status = await callApi("/v1/status").catch((error) => {
    if (error.status === 401) signOut("The token is no longer valid. Sign in again.");
    else showUnreachable(error);
  });
  if (!status) return;
  showNodes(status);
  refreshPolicy(Math.max(...status.nodes.map((node) => node.policy_version)));
}

function showSignInForm(reason) {
  byId("sign-in").hidden = false;
  setMessage(byId("sign-in-error"), reason);
  byId("token").focus();
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem(themeKey) ?? "";
byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Selecting the system theme clears the override.
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem(themeKey, root.dataset.theme);
});
byId("sign-out").addEventListener("click", () => signOut());
onSubmit(byId("sign-in-form"), () => signIn(byId("token").value.trim()));
// Opening a sign-in link in a tab that already shows the console changes only the fragment.
addEventListener("hashchange", () => location.reload());

const secret = extractLinkToken() ?? token.get();
if (secret) {
  byId("starting").hidden = false;
  await signIn(secret).catch((error) => showSignInForm(error.message));
  byId("starting").hidden = true;
} else {
  showSignInForm(sessionStorage.getItem(signOutReasonKey) ?? "");
}
sessionStorage.removeItem(signOutReasonKey);
