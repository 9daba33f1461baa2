// Which view is in which pane. The browser remembers it.

import * as state from "./state.js";

export const PANES = { left: "Left", main: "Middle", right: "Right", bottom: "Bottom" };

/** @typedef {keyof typeof PANES} Pane */
/**
 * @typedef {object} Layout
 * @property {{id: string, pane: Pane, closed: boolean}[]} places In the order of the tabs.
 * @property {Partial<Record<Pane, string>>} front
 * @property {Partial<Record<Pane, number>>} sizes In pixels.
 */

/** @type {Partial<Record<Pane, string[]>>} The views that start in each pane. */
const START = {
  left: ["databases"],
  main: [
    "collect",
    "summary",
    "flame",
    "tables",
    "tree",
    "counters",
    "waits",
    "counts",
    "diff",
    "advice",
    "sql",
    "exports",
  ],
  bottom: ["timeline", "source", "calls", "output"],
};

/** @returns {Layout} */
function initial() {
  const panes = /** @type {Pane[]} */ (Object.keys(START));
  const places = panes.flatMap((pane) => START[pane].map((id) => ({ id, pane, closed: false })));
  return { places, front: {}, sizes: {} };
}

/** @param {Layout | undefined} saved One that another version saved may lack views, or have others. */
function fits(saved) {
  const ids = saved?.places?.filter((place) => place.pane in PANES).map((place) => place.id);
  return String(ids?.sort()) === String(Object.values(START).flat().sort()) && saved.front && saved.sizes;
}

/** @type {Layout} */
let layout = fits(state.recall("layout")) ? state.recall("layout") : initial();
/** @type {Set<string>} The views that are in windows of their own. Each keeps its place. */
export const floating = new Set();

function changed() {
  state.remember("layout", layout);
  state.notify();
}

/** @param {string} id */
function placeOf(id) {
  return layout.places.find((place) => place.id === id);
}

/** @param {Pane} pane */
export function tabs(pane) {
  return layout.places
    .filter((place) => place.pane === pane && !place.closed && !floating.has(place.id))
    .map((place) => place.id);
}

/**
 * @param {Pane} pane
 * @returns {string | undefined}
 */
export function front(pane) {
  return tabs(pane).find((id) => id === layout.front[pane]) ?? tabs(pane)[0];
}

/**
 * Opens a view if it was closed, and brings it to the front of its pane.
 * @param {string} id
 */
export function reveal(id) {
  const place = placeOf(id);
  if (!place) return;
  place.closed = false;
  layout.front[place.pane] = id;
  changed();
}

/**
 * The same as a step in the browser's history.
 * @param {string} id
 * @param {state.Values} [values] What else changes with it.
 */
export function show(id, values = {}) {
  state.set({ ...values, view: id });
  reveal(id);
}

/**
 * @param {string} id
 * @param {Pane} pane
 * @param {string} [before] The tab in front of which it goes.
 */
export function move(id, pane, before) {
  if (id === before) return;
  const others = layout.places.filter((place) => place.id !== id);
  const index = others.findIndex((place) => place.id === before);
  others.splice(index < 0 ? others.length : index, 0, { id, pane, closed: false });
  layout.places = others;
  show(id);
}

/** @param {string} id */
export function close(id) {
  placeOf(id).closed = true;
  if (state.get("view") === id) state.set({ view: null }, "replace");
  changed();
}

/** @param {Pane} pane */
export function size(pane) {
  return layout.sizes[pane];
}

/**
 * @param {Pane} pane
 * @param {number} pixels
 */
export function resize(pane, pixels) {
  layout.sizes[pane] = Math.max(Math.round(pixels), 100);
  changed();
}

export function reset() {
  layout = initial();
  floating.clear();
  reveal(state.get("view"));
  changed();
}
