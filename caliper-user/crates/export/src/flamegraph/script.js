"use strict";
// Names are read and written only as textContent.
const root = document.documentElement;
const [area, head] = ["frames", "head"].map((id) => document.getElementById(id));
const detail = /** @type {SVGTextElement} */ (document.querySelector("#detail"));
const margin = Number(area.getAttribute("x"));
const HELP = "Click a frame to zoom in. Press / to search, and Escape to start again.";

/**
 * @typedef {object} Box
 * @property {SVGSVGElement} element
 * @property {string} name
 * @property {string} module
 * @property {string} figures
 * @property {number} left In percent of the whole, like `width`.
 * @property {number} top In pixels.
 * @property {number} width
 * @property {Box} [parent]
 * @property {boolean} [inside] It is the focused box, or below it.
 * @property {boolean} [counted] It matches the search, or a box above it does.
 */

/** @type {Box[]} Depth first, so all that is below a frame comes right after it. */
const boxes = Array.from(area.querySelectorAll("svg"), (element) => {
  const [line, module = ""] = element.firstChild.textContent.split("\n");
  const [left, top, width] = ["x", "y", "width"].map((key) => parseFloat(element.getAttribute(key)));
  const name = line.slice(0, line.lastIndexOf(" ("));
  return { element, name, module, figures: line.slice(name.length), left, top, width };
});
const byElement = new Map(boxes.map((box) => [box.element, box]));
/** @type {Box[]} */
const line = [];
for (const box of boxes) {
  while (line.length && line.at(-1).top >= box.top) line.pop();
  box.parent = line.at(-1);
  line.push(box);
}

/** @type {(element: Element, attributes: Record<string, string | number>) => void} */
function set(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
}

/** @type {(parent: Element, tag: string, attributes: Record<string, string | number>, space?: string) => Element} */
function add(parent, tag, attributes, space = "http://www.w3.org/1999/xhtml") {
  const element = parent.appendChild(document.createElementNS(space, tag));
  set(element, attributes);
  return element;
}
const holder = add(head, "foreignObject", { y: 50, height: 32 }, root.namespaceURI);
const controls = add(holder, "div", { id: "controls" });
const matched = add(controls, "span", { id: "matched", role: "status" });
const input = /** @type {HTMLInputElement} */ (
  add(controls, "input", { type: "search", placeholder: "Search (text or regex)", "aria-label": "Search" })
);
const reset = /** @type {HTMLButtonElement} */ (add(controls, "button", { type: "button" }));
reset.textContent = "Reset zoom";

let focused = boxes[0];
let character = 7.25;

/** @type {(text: string, pixels: number) => string} */
function fit(text, pixels) {
  const room = Math.floor((pixels - 6) / character);
  if (text.length <= room) return text;
  return room < 4 ? "" : text.slice(0, room - 1).replace(/[\ud800-\udbff]$/, "") + "\u2026";
}

function layOut() {
  const pixels = Math.max(root.getBoundingClientRect().width - 2 * margin, 100);
  const legend = Math.min(300, pixels / 2);
  set(area, { width: pixels });
  set(holder, { x: margin + legend, width: pixels - legend + 2 });
  reset.disabled = focused === boxes[0];
  const above = new Set();
  for (let box = focused?.parent; box; box = box.parent) above.add(box);
  for (const box of boxes) {
    box.inside = box === focused || Boolean(box.parent?.inside);
    const { element } = box;
    element.classList.toggle("above", above.has(box));
    element.classList.toggle("away", !box.inside && !above.has(box));
    if (!box.inside && !above.has(box)) continue;
    const width = box.inside ? box.width / focused.width : 1;
    element.setAttribute("x", (box.inside ? ((box.left - focused.left) / focused.width) * 100 : 0) + "%");
    element.setAttribute("width", width * 100 + "%");
    element.classList.toggle("thin", width * pixels < 3);
    element.lastChild.textContent = fit(box.name, width * pixels);
  }
}

/** @param {Box} box */
function zoom(box) {
  focused = box;
  layOut();
}

function search() {
  const text = input.value.toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(input.value, "i");
  } catch {
    // It is then plain text, such as `operator(`.
  }
  let share = 0;
  for (const box of boxes) {
    const match = Boolean(text && box.parent && (box.name.toLowerCase().includes(text) || pattern?.test(box.name)));
    box.element.classList.toggle("match", match);
    if (match && !box.parent.counted) share += box.width;
    box.counted = match || box.parent?.counted;
  }
  matched.textContent = !text ? "" : share ? `${share.toFixed(share < 1 ? 2 : 1)}% of all matches` : "No match";
}

/** @param {Box} [box] */
function describe(box) {
  const rest = box ? box.figures + (box.module && " in " + box.module) : "";
  const room = Number(area.getAttribute("width")) - rest.length * character;
  detail.textContent = box ? fit(box.name, Math.max(room, 200)) + rest : HELP;
  detail.classList.toggle("prose", !box);
}

/** @param {Event} event */
const boxOf = (event) => byElement.get(/** @type {Element} */ (event.target).closest("svg"));
area.addEventListener("click", (event) => boxOf(event) && zoom(boxOf(event)));
area.addEventListener("mouseover", (event) => describe(boxOf(event)));
area.addEventListener("mouseleave", () => describe());
reset.addEventListener("click", () => zoom(boxes[0]));
input.addEventListener("input", search);
addEventListener("resize", layOut);
addEventListener("scroll", () => head.setAttribute("transform", `translate(0 ${scrollY})`));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    input.value = "";
    input.blur();
    search();
    zoom(boxes[0]);
  } else if (event.key === "/" ? event.target !== input : event.key === "f" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    input.focus({ preventScroll: true });
  }
});

root.setAttribute("width", "100%");
detail.textContent = "0".repeat(100);
character = detail.getComputedTextLength() / 100 || character;
layOut();
describe();
