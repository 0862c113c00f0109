// The panel with each wheel's intervals and verdicts.

import { createElement } from "/web/dom.js";

/** A chart spans at least this fraction of the value on each side. */
const MIN_RELATIVE_RANGE = 0.3;

export class ResultsPanel {
  #element;
  /** The intervals that were shown so far, by wheel and figure, and then by the number of reviewed frames. */
  #history = new Map();

  constructor(element) {
    this.#element = element;
  }

  showResults({ wheels, reviewedCount }) {
    this.#element.replaceChildren(...wheels.map((wheel) => this.#createWheel(wheel, reviewedCount)));
  }

  #createWheel(wheel, reviewedCount) {
    const figures = wheel.figures.map((figure) => {
      const key = JSON.stringify([wheel.name, figure.label]);
      const intervals = this.#history.get(key) ?? new Map();
      this.#history.set(key, intervals);
      if (figure.interval) intervals.set(reviewedCount, figure.interval);
      return createFigure(figure, [...intervals.values()]);
    });
    const verdicts = wheel.verdicts.map(({ subject, outcome, reason }) =>
      createElement("p", { title: reason }, createElement("span", { className: "verdict" }, subject), `: ${outcome}`),
    );
    const status = wheel.status
      ? [createElement("p", { className: "muted" }, `Not yet corrected. ${wheel.status}`)]
      : [];
    const heading = createElement("h2", {}, wheel.name);
    return createElement("section", { className: "wheel" }, heading, ...status, ...figures, ...verdicts);
  }
}

/** Return a figure with a chart of its interval, over its limits and its earlier intervals. */
function createFigure({ label, value, interval, limits, valueText, intervalText }, earlierIntervals) {
  const heading = createElement(
    "div",
    { className: "figure-heading" },
    createElement("span", {}, label),
    createElement("strong", {}, valueText),
    createElement("span", { className: "muted" }, intervalText),
  );
  if (!interval) return createElement("div", {}, heading);
  const distances = [...interval, ...(limits ?? [])].map((bound) => 1.1 * Math.abs(bound - value));
  const range = Math.max(MIN_RELATIVE_RANGE * value, ...distances) || 1;
  const createBar = (className, [low, high]) => {
    const bar = createElement("div", { className });
    bar.style.left = `${50 + (50 * (low - value)) / range}%`;
    bar.style.width = `${(50 * (high - low)) / range}%`;
    return bar;
  };
  const chart = createElement(
    "div",
    { className: "interval-chart", role: "img", ariaLabel: `${label}: ${intervalText}` },
    ...(limits ? [createBar("limits", limits)] : []),
    ...earlierIntervals.map((earlier) => createBar("earlier", earlier)),
    createBar("current", interval),
    createBar("value", [value, value]),
  );
  return createElement("div", {}, heading, chart);
}
