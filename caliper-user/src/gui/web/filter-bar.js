// What narrows every view: the event, the frames and the filters.

import { button, fill, h } from "../../export/html/dom.js";
import { weight } from "../../export/html/format.js";
import * as drill from "./drill.js";
import * as library from "./library.js";
import * as state from "./state.js";
import { picker } from "./widgets.js";

/** @type {[string, string][]} By default all is folded but SQL and exported tables, as on the command line. */
const FRAMES = [
  ["", "default"],
  ["folded", "folded"],
  ["all", "all"],
  ["native", "native"],
];

/**
 * @param {string} label
 * @param {string} value
 * @param {state.Values} without The state once it is removed.
 */
function chip(label, value, without) {
  const remove = () => state.set(without);
  const cross = button("×", remove, { class: "flat", "aria-label": `Remove ${label} ${value}` });
  return h(
    "span",
    { class: "chip", title: value },
    h("span", { class: "faint" }, label),
    h("span", { class: "cut" }, value),
    cross,
  );
}

function chipsOfState() {
  const filters = Object.entries(state.FILTERS).map(([key, [label]]) =>
    state.all(key).map((value) => chip(label, value, { [key]: state.all(key).filter((other) => other !== value) })),
  );
  const drilled = Object.keys(drill.SCOPES).map((level) => {
    const choice = drill.chosen(level);
    return choice && chip("In", choice.label, { [`in.${level}`]: null });
  });
  return [filters, drilled];
}

function adder() {
  const filters = Object.entries(state.FILTERS);
  const value = h("input", { type: "text", "aria-label": "Value of the filter", spellcheck: "false", required: true });
  const suggest = () => (value.placeholder = filters[kind.selectedIndex][1][1]);
  const options = filters.map(([key, [label]]) => h("option", { value: key }, label));
  const kind = h("select", { "aria-label": "Kind of filter", onchange: suggest }, options);
  suggest();
  function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    const kept = ["since", "until"].includes(kind.value) ? [] : state.all(kind.value);
    state.set({ [kind.value]: [...new Set([...kept, value.value])] });
    value.value = "";
  }
  return h("form", { onsubmit }, kind, value, h("button", {}, "Filter"));
}

/** @returns {import("./widgets.js").Widget} */
export function filterBar() {
  /** @type {library.Event[]} */
  let events = [];
  const event = picker("Event", "event", () => events.map(({ name }) => [name, name]), { zoom: null });
  const frames = picker("Frames", "frames", () => FRAMES, { zoom: null });
  const [name, chips, base, notes] = [
    h("span", { class: "strong cut" }),
    h("span", { class: "chips" }),
    h("span", { class: "faint" }),
    h("span", { class: "warm", role: "status" }),
  ];
  const element = h("div", { class: "filters" }, name, event.element, frames.element, chips, base, notes, adder());
  let shown = "";

  async function update() {
    const key = JSON.stringify(library.selection());
    if (key === shown) return;
    shown = key;
    element.hidden = !state.get("db");
    if (element.hidden) return;
    fill(name, state.all("db").join(" + "));
    fill(chips, chipsOfState());
    // The views say why a selection cannot be read.
    /** @type {library.Facts | undefined} */
    const facts = await library.facts().catch(/** @returns {undefined} */ () => undefined);
    if (key !== shown) return;
    events = facts?.events ?? [];
    event.element.hidden = events.length < 2;
    event.update();
    frames.element.hidden = !facts?.runtimes && !state.get("frames");
    frames.update();
    fill(base, facts?.event && `100% is ${weight(facts.event.unit, facts.event.weight)}`);
    fill(notes, facts?.notes.map((note) => note.message).join("; "));
  }
  event.element.hidden = true;
  frames.element.hidden = true;
  return { element, update };
}
