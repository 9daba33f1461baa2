// The run over time. A stretch that is selected here narrows every other view.

import { button, h } from "../../../export/html/dom.js";
import { weight } from "../../../export/html/format.js";
import * as api from "../api.js";
import * as library from "../library.js";
import * as state from "../state.js";
import { blank, remote } from "../widgets.js";

/**
 * Times are in microseconds. Offsets count from `origin`, which only a single run has.
 * @typedef {{start: number, end: number, origin: number | null, lanes: {title: string, weights: number[]}[]}} Timeline
 */

const BINS = 240;
const TICKS = 6;

/** Between shares of the timeline's width, and moments as `--since` takes them. */
class Scale {
  /** @param {Timeline} timeline */
  constructor({ start, end, origin }) {
    this.start = start;
    this.length = end - start;
    this.origin = origin;
  }

  /** @param {number} share */
  moment(share) {
    const time = this.start + share * this.length;
    return this.origin === null ? new Date(time / 1e3).toISOString() : `+${((time - this.origin) / 1e6).toFixed(3)}s`;
  }

  /** @param {number} share */
  label(share) {
    if (this.origin !== null)
      return `${((this.start + share * this.length - this.origin) / 1e6).toFixed(this.length < 1e7 ? 2 : 0)} s`;
    return `${this.moment(share)
      .slice(this.length < 864e8 ? 11 : 5, 19)
      .replace("T", " ")} UTC`;
  }

  /** @param {string} moment It gives NaN for the forms that only the server reads. */
  share(moment) {
    const offset = /^\+([\d.]+)s$/.exec(moment)?.[1];
    const time = offset
      ? (this.origin ?? NaN) + Number(offset) * 1e6
      : /T.*Z$/.test(moment)
        ? Date.parse(moment) * 1e3
        : NaN;
    return Math.min(Math.max((time - this.start) / this.length, 0), 1);
  }
}

/**
 * The part that takes the mouse and the keys, and shows the selection.
 * @param {Scale} scale
 */
function brush(scale) {
  const help = "Drag to select a stretch of time. Arrow keys move its start, and with Shift its end; Escape clears it.";
  const element = h("div", { class: "brush", tabindex: 0, role: "application", "aria-label": help }, h("div"));
  const range = () => [
    state.get("since") ? scale.share(state.get("since")) : 0,
    state.get("until") ? scale.share(state.get("until")) : 1,
  ];
  /** @param {number[]} shares */
  function draw([from, to]) {
    element.classList.toggle("selecting", from > 0 || to < 1);
    element.style.setProperty("--from", String(from || 0));
    element.style.setProperty("--to", String(Number.isNaN(to) ? 1 : to));
  }
  /** @param {number[]} shares */
  function select([from, to]) {
    const isEmpty = !(to - from > 0.002) || scale.moment(from) === scale.moment(to);
    state.set({
      since: isEmpty || from <= 0 ? "" : scale.moment(from),
      until: isEmpty || to >= 1 ? "" : scale.moment(to),
    });
    draw(range());
  }
  let anchor = 0;
  const at = (/** @type {PointerEvent} */ { offsetX }) => Math.min(Math.max(offsetX / element.clientWidth, 0), 1);
  const dragged = (/** @type {PointerEvent} */ event) => [anchor, at(event)].sort((a, b) => a - b);
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    anchor = at(event);
  });
  element.addEventListener(
    "pointermove",
    (event) => element.hasPointerCapture(event.pointerId) && draw(dragged(event)),
  );
  element.addEventListener(
    "pointerup",
    (event) => element.hasPointerCapture(event.pointerId) && select(dragged(event)),
  );
  element.addEventListener("keydown", ({ key, shiftKey }) => {
    const [shares, step] = [range(), { ArrowLeft: -0.025, ArrowRight: 0.025 }[key]];
    if (key === "Escape") select([0, 1]);
    shares[shiftKey ? 1 : 0] += step;
    if (shares[1] - shares[0] > 0.01) select(shares);
  });
  return { element, update: () => element.matches(":active") || draw(range()) };
}

/**
 * @param {Timeline} timeline
 * @param {library.Event} event
 */
function lanes({ lanes }, event) {
  const highest = Math.max(1, ...lanes.map((lane) => Math.max(...lane.weights)));
  return lanes.map(({ title, weights }) => {
    const total = weight(
      event.unit,
      weights.reduce((sum, it) => sum + it),
      event.weight,
    );
    const bars = weights.map((weight) => h("i", { "--height": weight / highest }));
    return h(
      "div",
      { class: "lane" },
      h("span", { class: "cut", title }, title),
      h("span", { class: "faint number" }, total),
      h("div", { class: "bars" }, bars),
    );
  });
}

/** @returns {import("../widgets.js").Widget} */
export function timeline() {
  let follow = () => {};
  const clear = button("Clear selection", () => state.set({ since: null, until: null }));
  const view = remote(
    () => ({ ...library.selection(), since: "", until: "", bins: BINS }),
    async (query, signal) => {
      const { event } = await library.facts();
      if (!event) return blank("This run has no samples, and so no timeline.");
      /** @type {Timeline} */
      const timeline = await api.get("timeline", query, signal);
      if (timeline.lanes.length === 0) return blank("No sample is in this selection.");
      const scale = new Scale(timeline);
      const selector = brush(scale);
      follow = selector.update;
      const ticks = Array.from({ length: TICKS + 1 }, (_, index) =>
        h("span", { "--at": index / TICKS }, scale.label(index / TICKS)),
      );
      const axis = h(
        "div",
        { class: "axis" },
        h("div", {}, clear, h("span", { class: "faint" }, "Drag to narrow all views")),
        h("div", { class: "ticks" }, ticks),
      );
      return h(
        "div",
        { class: "timeline" },
        axis,
        h("div", { class: "lanes" }, lanes(timeline, event), selector.element),
      );
    },
    () => follow(),
  );
  function update() {
    clear.hidden = !state.get("since") && !state.get("until");
    view.update();
    follow();
  }
  return { ...view, update };
}
