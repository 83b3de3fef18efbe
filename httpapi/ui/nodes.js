// The node cards, and the cluster health indicator in the top bar.

import { byId, html, render, renderTag, setMessage } from "./dom.js";
import { formatCompact, formatInteger } from "./format.js";

let otherURLs = [];

export function showNodes({ leader, nodes }) {
  otherURLs = nodes.map((node) => node.url).filter((url) => url && url !== location.origin);
  setMessage(byId("connection"), "");
  byId("console").classList.remove("stale");
  render(
    byId("nodes"),
    nodes.map((node) => renderNodeCard(node, node.name === leader)),
  );

  const members = nodes.filter((node) => node.member);
  const ready = members.filter((node) => node.ready).length;
  if (!leader) showHealth("bad", "No leader · requests get ERROR");
  else if (nodes.every((node) => !node.policy_version)) showHealth("bad", "No policy · requests get ERROR");
  else if (ready < members.length)
    showHealth(ready ? "warn" : "bad", `${ready} of ${members.length} nodes ready · leader ${leader}`);
  else showHealth("good", `Healthy · leader ${leader}`);
}

export function showUnreachable(error) {
  const alternatives = otherURLs.length
    ? ` The console is also at ${otherURLs.map((url) => `${url}/ui/`).join(" and ")}.`
    : "";
  setMessage(byId("connection"), `${error.message}, so the data shown is stale. Retrying every second.${alternatives}`);
  byId("console").classList.add("stale");
  showHealth("bad", "Disconnected");
}

function showHealth(tone, text) {
  byId("health").className = `pill ${tone}`;
  setMessage(byId("health"), text);
}

function renderNodeCard(node, isLeader) {
  const reachable = node.role !== "unreachable";
  const tone = node.ready ? "good" : reachable ? "warn" : "bad";
  const warnings = new Set([...(node.warnings ?? []), ...(node.ledger?.warnings ?? [])]);
  return html(
    "li",
    { class: `card node ${isLeader ? "leader" : ""}` },
    html(
      "header",
      {},
      html("span", { class: `dot ${tone}`, role: "img", "aria-label": node.ready ? "ready" : "not ready" }),
      html("h3", {}, node.name),
      renderTag(node.role, isLeader ? "accent" : reachable ? "" : "bad"),
      reachable && !node.voter && renderTag(node.member ? "non-voter" : "not a member", "warn"),
      html("span", { class: "address clipped" }, node.url.replace(/^https?:\/\//, "")),
    ),
    reachable &&
      html(
        "dl",
        { class: "facts" },
        renderStatistic("Term", formatInteger(node.term)),
        renderStatistic("Applied", formatInteger(node.applied_index)),
        renderStatistic("Buckets", formatCompact(node.buckets)),
        renderStatistic("Request ids", formatCompact(node.requests)),
      ),
    node.problem && html("p", { class: `notice ${tone}` }, node.problem),
    [...warnings].map((warning) => html("p", { class: "notice warn" }, warning)),
  );
}

const renderStatistic = (name, value) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
