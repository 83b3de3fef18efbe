// The policy panel, which shows the signed text of the active policy.

import { callApi } from "./api.js";
import { byId, html, render, renderEmptyState, renderError, setMessage } from "./dom.js";

// A longer policy is truncated, because each line is a DOM element.
const maxLines = 5000;

let shownVersion = 0;
let loading = false;

// refreshPolicy fetches the policy only when the nodes report a newer one.
export async function refreshPolicy(version) {
  if (version === 0 && shownVersion === 0) {
    render(
      byId("policy"),
      renderEmptyState(
        "There is no policy yet",
        "Every request gets ERROR until you run ",
        html("code", {}, "quorumgate policy apply"),
        ".",
      ),
    );
  }
  if (loading || version <= shownVersion) return;
  loading = true;
  await callApi("/v1/policy").then(showPolicy, (error) => render(byId("policy"), renderError(error)));
  loading = false;
}

function showPolicy({ version, sha256, text }) {
  shownVersion = version;
  setMessage(byId("policy-version"), `version ${version} · sha256 ${sha256.slice(0, 12)}`);
  const lines = text.trimEnd().split(/\r?\n/);
  render(
    byId("policy"),
    html(
      "div",
      { class: "source", tabindex: 0, role: "region", "aria-label": "Text of the policy" },
      lines.slice(0, maxLines).map(highlightLine),
    ),
    lines.length > maxLines &&
      html(
        "p",
        { class: "hint" },
        `These are the first ${maxLines} lines. `,
        html("code", {}, "quorumgate policy show"),
        " prints all.",
      ),
  );
}

// highlightLine finds keys and comments with regular expressions. A false match only affects the
// color.
function highlightLine(line) {
  const [, code, comment] = /^(.*?)((?:^|\s)#.*)?$/s.exec(line);
  const parts = code
    .split(/(\b\w{1,64}(?=:(?:\s|$)))/)
    .map((part, i) => (i % 2 ? html("span", { class: "key" }, part) : part));
  return html("div", {}, parts.length < 1000 ? parts : code, comment && html("span", { class: "comment" }, comment));
}
