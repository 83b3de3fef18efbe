// The balances panel, which shows the remaining units of one caller.

import { callApi, discardStaleResults } from "./api.js";
import { byId, html, render, renderCallerText, renderEmptyState, renderError, renderMeter, renderTag } from "./dom.js";
import { formatDuration, formatInteger } from "./format.js";

// A balance below this fraction of its capacity is highlighted as low.
const lowFraction = 0.2;

// query holds the parameters that select the displayed caller, or null.
let query = null;

const loadBalances = discardStaleResults(
  () => callApi(`/v1/usage?${query}`),
  showBalances,
  (error) => render(byId("balances"), renderError(error)),
);

export async function refreshBalances() {
  if (query) await loadBalances();
}

export function lookUpCaller(tenant, principal) {
  byId("tenant").value = tenant;
  byId("principal").value = principal;
  query = new URLSearchParams({ tenant_id: tenant, ...(principal && { principal_id: principal }) });
  render(byId("balances"), html("p", { class: "empty" }, "Loading…"));
  loadBalances().then(() => byId("balances").scrollIntoView({ block: "nearest" }));
}

function showBalances(usage) {
  render(
    byId("balances"),
    html(
      "p",
      { class: "subject" },
      html(
        "strong",
        { class: "clipped" },
        usage.principal_id ? renderCallerText(usage.principal_id) : "Anonymous callers",
      ),
      html("span", { class: "clipped muted" }, "of ", renderCallerText(usage.tenant_id)),
      renderTag(usage.tier, "accent"),
    ),
    html("ul", { class: "balances" }, usage.limits.map(renderBalanceRow)),
  );
}

function renderBalanceRow(limit) {
  const fraction = limit.remaining_milliunits / 1000 / limit.capacity_units;
  const notes = [
    limit.per !== "principal" && `per ${limit.per.replace("_", " ")}`,
    limit.observe && "observed only",
    limit.full_in_ms > 0 ? `full in ${formatDuration(limit.full_in_ms)}` : "full",
  ];
  return html(
    "li",
    {},
    html(
      "div",
      { class: "row" },
      html("h3", { class: "clipped", title: limit.algorithm }, limit.name),
      html("span", { class: "hint spacer" }, notes.filter(Boolean).join(" · ")),
      html(
        "span",
        { class: "number" },
        formatInteger(limit.remaining_units),
        html("span", { class: "muted" }, ` of ${formatInteger(limit.capacity_units)} left`),
      ),
    ),
    renderMeter(fraction, fraction < lowFraction ? "fail" : "pass"),
  );
}

render(byId("balances"), renderEmptyState("No caller is selected", "Enter a caller, or select one under Most denied."));
byId("balances-form").addEventListener("submit", (event) => {
  event.preventDefault();
  lookUpCaller(byId("tenant").value, byId("principal").value);
});
