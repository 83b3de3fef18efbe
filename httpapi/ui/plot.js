// A line plot of per-second samples. The values above it follow a cursor that the pointer or the
// arrow keys move.

import { html, render, svg } from "./dom.js";
import { formatTimeOfDay } from "./format.js";

const margin = { left: 52, right: 6, top: 8, bottom: 22 };
const gridLines = 4;

// computeGridStep returns the smallest round step with which gridLines lines cover maxValue.
function computeGridStep(maxValue) {
  const minStep = maxValue / gridLines;
  const power = 10 ** Math.floor(Math.log10(minStep));
  return [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].map((m) => m * power).find((step) => step >= minStep);
}

export class Plot {
  #seconds = [];
  // The end_ms of the sample under the cursor, or null.
  #cursorEndMs = null;
  #readings = html("dl", { class: "readings" });
  #timeLabel = html("p", { class: "hint moment roomy" });
  #canvas;
  #options;

  // Each entry of options.series has a name, a sample field and a CSS class (style).
  // options.summarize computes the value to display for a series while there is no cursor.
  constructor(container, options) {
    this.#options = options;
    this.#canvas = svg("svg", {
      tabindex: 0,
      role: "img",
      "aria-label": `${options.title}. The arrow keys read out each second.`,
    });
    container.append(this.#readings, this.#timeLabel, this.#canvas);
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
    this.#canvas.addEventListener("pointermove", (event) => {
      const { left, width } = this.#canvas.getBoundingClientRect();
      this.#moveCursor(
        Math.round(
          ((event.clientX - left - margin.left) / (width - margin.left - margin.right)) * (this.#seconds.length - 1),
        ),
      );
    });
    this.#canvas.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.#readings.ariaLive = "polite";
      this.#moveCursor(this.#findCursorIndex() < 0 ? Infinity : this.#findCursorIndex() + step);
    });
    for (const eventName of ["pointerleave", "blur"]) {
      this.#canvas.addEventListener(eventName, () => {
        this.#cursorEndMs = this.#readings.ariaLive = null;
        this.#draw();
      });
    }
  }

  show(seconds) {
    this.#seconds = seconds;
    this.#draw();
  }

  #findCursorIndex() {
    return this.#seconds.findIndex((second) => second.end_ms === this.#cursorEndMs);
  }

  #moveCursor(index) {
    this.#cursorEndMs = this.#seconds[Math.max(0, Math.min(this.#seconds.length - 1, index))]?.end_ms;
    this.#draw();
  }

  #draw() {
    const { series, summarize, summaryName, formatReading } = this.#options;
    const selected = this.#seconds[this.#findCursorIndex()];
    render(
      this.#readings,
      series.map(({ name, field, style }) => {
        const value = selected ? selected[field] : summarize(this.#seconds.map((second) => second[field]));
        return html(
          "div",
          { class: style },
          html("dt", {}, name),
          html("dd", {}, value === undefined ? "–" : formatReading(value)),
        );
      }),
    );
    this.#timeLabel.textContent = selected ? formatTimeOfDay(selected.end_ms) : summaryName;
    const { width, height } = this.#canvas.getBoundingClientRect();
    if (width > 0) render(this.#canvas, this.#buildShapes(width, height));
  }

  #buildShapes(width, height) {
    const { series, minAxisMax, formatAxis, filled } = this.#options;
    const seconds = this.#seconds;
    const right = width - margin.right,
      bottom = height - margin.bottom;
    const middle = { class: "idle", x: (margin.left + right) / 2, y: bottom * 0.43, "text-anchor": "middle" };
    if (seconds.length < 2) return [svg("text", middle, "Loading…")];

    const maxValue = Math.max(...series.flatMap(({ field }) => seconds.map((second) => second[field] ?? 0)));
    const step = computeGridStep(Math.max(maxValue, minAxisMax));
    const x = (i) => (margin.left + ((right - margin.left) * i) / (seconds.length - 1)).toFixed(1);
    const y = (value) => (bottom - ((bottom - margin.top) * value) / (step * gridLines)).toFixed(1);
    const shapes = [];
    for (let line = 0; line <= gridLines; line++) {
      const at = Math.round(y(line * step)) + 0.5;
      shapes.push(
        svg("line", { class: "grid", x1: margin.left, x2: right, y1: at, y2: at }),
        svg("text", { x: margin.left - 8, y: at + 4, "text-anchor": "end" }, line ? formatAxis(line * step) : "0"),
      );
    }
    const labelEveryMs = (seconds.length > 100 ? 60_000 : 15_000) * (width < 420 ? 2 : 1);
    seconds.forEach(({ end_ms }, i) => {
      if (end_ms % labelEveryMs === 0 && x(i) < width - 26)
        shapes.push(svg("text", { x: x(i), y: height - 4, "text-anchor": "middle" }, formatTimeOfDay(end_ms)));
    });
    if (maxValue === 0) shapes.push(svg("text", middle, "No requests in this period"));

    for (const { field, style } of series.filter(({ field }) => seconds.some((second) => second[field])).reverse()) {
      // A second without a value breaks the line, and an isolated value is drawn as a dot.
      const d = seconds
        .map((second, i) => {
          if (second[field] === undefined) return "";
          const starts = seconds[i - 1]?.[field] === undefined;
          if (starts && seconds[i + 1]?.[field] === undefined)
            shapes.push(svg("circle", { class: `alone ${style}`, cx: x(i), cy: y(second[field]), r: 3 }));
          return `${starts ? "M" : "L"}${x(i)} ${y(second[field])}`;
        })
        .join("");
      if (filled) shapes.push(svg("path", { class: `area ${style}`, d: `${d}V${bottom}H${margin.left}z` }));
      shapes.push(svg("path", { class: `line ${style}`, d }));
    }
    const i = this.#findCursorIndex();
    if (i >= 0) {
      shapes.push(svg("line", { class: "cursor", x1: x(i), x2: x(i), y1: margin.top, y2: bottom }));
      for (const { field, style } of series.filter(({ field }) => seconds[i][field])) {
        shapes.push(svg("circle", { class: `point ${style}`, cx: x(i), cy: y(seconds[i][field]), r: 3.5 }));
      }
    }
    return shapes;
  }
}
