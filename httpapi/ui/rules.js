// The rules panel, which lists the active rules and adds and lifts restrictions.

import { callApi, discardStaleResults } from "./api.js";
import {
  byId,
  html,
  onButtonClick,
  onSubmit,
  render,
  renderEmptyState,
  renderError,
  renderTag,
  setMessage,
} from "./dom.js";
import { formatDuration, formatInteger } from "./format.js";

const actionTones = { observe: "", throttle: "warn", block: "bad" };
const noticeDurationMs = 15_000;
const exampleRule = `name: slow-down
match: {tenants: [demo]}
count_by: [principal]
limit: {counts: requests, capacity: 10, refill: 10/1m}
action: throttle
`;

let canEdit = false;
let noticeTimer;

export function setEditable(allowed) {
  canEdit = allowed;
  byId("add-restriction").hidden = !allowed;
}

export const refreshRules = discardStaleResults(
  () => callApi("/v1/rules"),
  showRules,
  (error) => error.status && render(byId("rules"), renderError(error)),
);

function showRules({ rules, cluster_time_ms: nowMs }) {
  if (!rules.length) {
    render(
      byId("rules"),
      renderEmptyState(
        "No restriction is active",
        "A restriction throttles or blocks matching traffic for a limited time." +
          (canEdit ? "" : " Adding one needs an admin token."),
      ),
    );
    return;
  }
  const restrictionsFirst = rules.toSorted((a, b) => !a.expires_at_ms - !b.expires_at_ms);
  render(
    byId("rules"),
    html(
      "ul",
      {},
      restrictionsFirst.map((rule) => renderRuleRow(rule, nowMs)),
    ),
  );
}

function renderRuleRow(rule, nowMs) {
  return html(
    "li",
    { class: "rule" },
    html(
      "header",
      {},
      html("h3", { class: "clipped" }, rule.name),
      renderTag(rule.action, actionTones[rule.action]),
      rule.rate_percent < 100 && renderTag(`at ${formatInteger(rule.rate_percent)}% of its rate`, "warn"),
      html(
        "span",
        { class: "hint" },
        rule.expires_at_ms
          ? `ends in ${formatDuration(rule.expires_at_ms - nowMs)} · added by ${rule.token}`
          : "in the policy",
      ),
    ),
    html("p", {}, rule.summary),
    (rule.warnings ?? []).map((warning) => html("p", { class: "warn" }, warning)),
    canEdit &&
      rule.expires_at_ms &&
      html("button", { type: "button", "data-name": rule.name, "aria-label": `Lift ${rule.name}` }, "Lift"),
  );
}

function openDialog(dialog) {
  setMessage(dialog.querySelector("[role=alert]"), "");
  dialog.showModal();
}

async function closeDialogAndRefresh(dialog, notice) {
  dialog.close();
  byId("add-restriction").focus();
  setMessage(byId("rules-note"), notice);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => setMessage(byId("rules-note"), ""), noticeDurationMs);
  await refreshRules();
}

byId("rule").value = exampleRule;
byId("add-restriction").addEventListener("click", () => openDialog(byId("add-dialog")));
onSubmit(byId("add-form"), async () => {
  const body = { rule: byId("rule").value, duration_ms: byId("duration").value * byId("duration-unit").value };
  const added = await callApi("/v1/restrictions", { method: "PUT", body });
  await closeDialogAndRefresh(byId("add-dialog"), `${added.name} is active on every node.`);
});

onButtonClick(byId("rules"), ({ name }) => {
  byId("lift-name").textContent = name;
  openDialog(byId("lift-dialog"));
});
onSubmit(byId("lift-form"), async () => {
  const lifted = await callApi(`/v1/restrictions/${encodeURIComponent(byId("lift-name").textContent)}`, {
    method: "DELETE",
  });
  await closeDialogAndRefresh(byId("lift-dialog"), `${lifted.name} is lifted.`);
});

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
