// The decision and latency plots, and the table of the most denied callers.

import { callApi } from "./api.js";
import { lookUpCaller } from "./balances.js";
import {
  byId,
  html,
  onButtonClick,
  render,
  renderCallerText,
  renderEmptyState,
  renderMeter,
  renderTag,
  setMessage,
} from "./dom.js";
import { formatCompact, formatInteger, formatLatency, formatRate } from "./format.js";
import { Plot } from "./plot.js";

const retainedSeconds = 300;
const averagedSeconds = 5;
// The most recent seconds are fetched again, because a node may have reported them late.
const overlapSeconds = 5;

// The page keeps its own history, so that past totals do not drop when a node fails.
let history = [];
let refreshedAt = -Infinity;
let shownSeconds = 60;

const plots = [
  new Plot(byId("outcomes"), {
    title: "Decisions per second",
    filled: true,
    minAxisMax: 4,
    formatAxis: formatCompact,
    formatReading: formatRate,
    series: ["pass", "fail", "error"].map((field) => ({ name: field.toUpperCase(), field, style: field })),
    summaryName: `mean of ${averagedSeconds} s`,
    summarize: (values) =>
      values.length ? values.slice(-averagedSeconds).reduce((a, b) => a + b) / averagedSeconds : undefined,
  }),
  new Plot(byId("latency"), {
    title: "Latency",
    minAxisMax: 1000,
    formatAxis: formatLatency,
    formatReading: formatLatency,
    series: ["p50", "p99"].map((name) => ({ name, field: `${name}_micros`, style: name })),
    summaryName: "latest",
    summarize: (values) => values.findLast(Boolean),
  }),
];

export async function refreshTraffic() {
  const requestedAt = Date.now();
  const seconds = Math.min(retainedSeconds, Math.ceil(Math.abs(requestedAt - refreshedAt) / 1000) + overlapSeconds);
  const activity = await callApi(`/v1/activity?seconds=${seconds}`).catch((error) => {
    // A connection failure (status 0) is already reported above the panels.
    setMessage(byId("traffic-note"), error.status ? error.message : "");
  });
  if (!activity) return;
  refreshedAt = requestedAt;
  mergeIntoHistory(activity.seconds);
  drawPlots();
  setMessage(byId("traffic-note"), activity.missing.length ? `No data from ${activity.missing.join(" and ")}.` : "");
  showDenied(activity);
}

function mergeIntoHistory(samples) {
  const countDecisions = (second) => second.pass + second.fail + second.error;
  const samplesByEndMs = new Map(history.map((second) => [second.end_ms, second]));
  for (const second of samples) {
    if (
      !samplesByEndMs.has(second.end_ms) ||
      countDecisions(second) > countDecisions(samplesByEndMs.get(second.end_ms))
    )
      samplesByEndMs.set(second.end_ms, second);
  }
  history = Array.from({ length: retainedSeconds }, (_, i) => {
    const end_ms = samples.at(-1).end_ms - (retainedSeconds - 1 - i) * 1000;
    return samplesByEndMs.get(end_ms) ?? { end_ms, pass: 0, fail: 0, error: 0 };
  });
}

function drawPlots() {
  for (const plot of plots) plot.show(history.slice(-shownSeconds));
}

function showDenied({ most_denied: rows, estimated, missing }) {
  setMessage(byId("denied-scope"), estimated ? "in the last minute, estimated" : "in the last minute");
  if (!rows.length) {
    render(
      byId("denied"),
      renderEmptyState(
        missing.length ? "Nobody was denied by the reachable nodes" : "Nobody was denied",
        "Callers who get a 429 appear here, with the limit that denied them.",
      ),
    );
    return;
  }
  const renderHeading = (text, style = "") => html("th", { scope: "col", class: style }, text);
  render(
    byId("denied"),
    html(
      "table",
      {},
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          renderHeading("Principal"),
          renderHeading("Tenant"),
          renderHeading("Tier", "roomy"),
          renderHeading("Denied by"),
          html("th", { class: "share roomy", "aria-hidden": true }),
          renderHeading("Denials", "number"),
        ),
      ),
      html(
        "tbody",
        {},
        rows.map((row) => renderDeniedRow(row, rows[0].count)),
      ),
    ),
  );
}

function renderDeniedRow(row, maxCount) {
  return html(
    "tr",
    {},
    html(
      "td",
      {},
      html(
        "button",
        { type: "button", class: "link", "data-tenant": row.tenant_id, "data-principal": row.principal_id ?? "" },
        row.principal_id ? renderCallerText(row.principal_id) : html("em", { class: "muted" }, "anonymous callers"),
      ),
    ),
    html("td", { class: "clipped muted" }, renderCallerText(row.tenant_id)),
    html("td", { class: "clipped muted roomy" }, row.tier),
    html("td", { class: "clipped", title: row.limit }, renderTag(row.limit)),
    html("td", { class: "roomy", "aria-hidden": true }, renderMeter(row.count / maxCount, "fail")),
    html("td", { class: "number" }, row.count < 1e6 ? formatInteger(row.count) : formatCompact(row.count)),
  );
}

onButtonClick(byId("denied"), ({ tenant, principal }) => lookUpCaller(tenant, principal));
onButtonClick(byId("span"), ({ seconds }) => {
  shownSeconds = Number(seconds);
  for (const button of byId("span").children) button.ariaPressed = button.dataset.seconds === seconds;
  drawPlots();
});
