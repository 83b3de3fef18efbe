// DOM helpers. Strings are inserted only as text nodes or attribute values, never as HTML.

export const byId = (id) => document.getElementById(id);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const html = (tag, attributes, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// renderCallerText isolates untrusted text, so that its writing direction cannot reorder adjacent
// text.
export const renderCallerText = (text) => html("bdi", { title: text }, text);
export const renderTag = (text, tone = "") => html("span", { class: `tag ${tone}` }, text);
export const renderEmptyState = (title, ...advice) => html("p", { class: "empty" }, html("strong", {}, title), advice);
export const renderError = (error) => html("p", { class: "notice bad" }, error.message);

export function renderMeter(fraction, series) {
  const fill = html("div", {});
  fill.style.setProperty("--share", Math.min(1, Math.max(0, fraction)));
  return html("div", { class: `meter ${series}`, "aria-hidden": true }, fill);
}

// setMessage shows message in element, or hides element if message is empty. An unchanged message
// is not rewritten, so that a screen reader announces it once.
export function setMessage(element, message) {
  element.hidden = !message;
  if (element.textContent !== message) element.textContent = message;
}

// render updates the children of parent to match children. It reuses existing nodes where possible,
// to preserve focus, selection and scroll position.
export function render(parent, ...children) {
  const nextChildren = children.flat().filter(Boolean);
  nextChildren.forEach((next, i) => {
    const current = parent.childNodes[i];
    if (!current) parent.append(next);
    else if (current.nodeName !== next.nodeName) current.replaceWith(next);
    else if (!current.isEqualNode(next)) updateNode(current, next);
  });
  while (parent.childNodes.length > nextChildren.length) parent.lastChild.remove();
}

function updateNode(current, next) {
  if (current.nodeType === Node.TEXT_NODE) {
    current.data = next.data;
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!next.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    // The content security policy forbids setting a style as an attribute.
    if (name === "style") current.style.cssText = value;
    else current.setAttribute(name, value);
  }
  render(current, [...next.childNodes]);
}

// onButtonClick calls handle with the dataset of any clicked button in container, including buttons
// added later.
export function onButtonClick(container, handle) {
  container.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button) handle(button.dataset);
  });
}

// onSubmit runs one submission at a time, and shows its failure in the form's alert.
export function onSubmit(form, submit) {
  const button = form.querySelector(".primary");
  const alert = form.querySelector("[role=alert]");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    setMessage(alert, "");
    try {
      await submit();
    } catch (error) {
      setMessage(alert, error.message);
    }
    button.ariaDisabled = null;
  });
}
