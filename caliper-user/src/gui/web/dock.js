// The panes: their tabs, dragging between them, and the edges that size them.

import { button, fill, h } from "../../export/html/dom.js";
import * as layout from "./layout.js";
import { menuButton } from "./menu.js";
import { VIEWS, instance } from "./views/index.js";
import { rove } from "./widgets.js";
import * as windows from "./windows.js";

/** @typedef {layout.Pane} Pane */

const NAMES = /** @type {Pane[]} */ (Object.keys(layout.PANES));
const element = h("main", { class: "dock" });
/** @type {string | undefined} The view whose tab is being dragged. */
let dragged;

/** @param {string | undefined} id */
function drag(id) {
  dragged = id;
  // Chromium gives a drag up if the page changes as it starts.
  setTimeout(() => element.classList.toggle("dragging", dragged !== undefined));
}

/**
 * @template {HTMLElement} Target
 * @param {Target} target
 * @param {(id: string) => void} take
 */
function accepting(target, take) {
  target.addEventListener("dragover", (event) => {
    if (!dragged) return;
    event.preventDefault();
    event.stopPropagation();
    target.classList.add("aimed");
  });
  target.addEventListener("dragleave", () => target.classList.remove("aimed"));
  target.addEventListener("drop", (event) => {
    const id = dragged;
    if (!id) return;
    event.preventDefault();
    event.stopPropagation();
    target.classList.remove("aimed");
    drag(undefined);
    take(id);
  });
  return target;
}

/**
 * @param {string} id
 * @param {Pane} pane
 */
function tab(id, pane) {
  const control = button(VIEWS[id].title, () => layout.show(id), {
    id: `tab-${id}`,
    role: "tab",
    draggable: "true",
    ondragstart: (/** @type {DragEvent} */ event) => {
      event.dataTransfer.setData("application/x-caliper-view", id);
      drag(id);
    },
    ondragend: () => drag(undefined),
    onauxclick: (/** @type {MouseEvent} */ event) => event.button === 1 && layout.close(id),
    onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Delete" && layout.close(id),
  });
  return accepting(control, (other) => layout.move(other, pane, id));
}

/**
 * All that dragging does, for the keyboard.
 * @param {Pane} pane
 * @returns {import("./menu.js").Item[]}
 */
function paneMenu(pane) {
  const id = layout.front(pane);
  const moveTo = (/** @type {Pane} */ other) => ({
    label: `Move to ${layout.PANES[other]} Pane`,
    disabled: other === pane,
    act: () => {
      layout.move(id, other);
      document.getElementById(`tab-${id}`).focus();
    },
  });
  return [
    ...NAMES.map(moveTo),
    { label: "Move to New Window", act: () => windows.float(id) },
    null,
    { label: `Close ${VIEWS[id].title}`, act: () => layout.close(id) },
  ];
}

/**
 * @param {Pane} pane
 * @param {HTMLElement} section
 */
function edge(pane, section) {
  const [isLow, sign] = [pane === "bottom", pane === "left" ? 1 : -1];
  const size = () => (isLow ? section.offsetHeight : section.offsetWidth);
  const place = (/** @type {PointerEvent} */ event) => sign * (isLow ? event.clientY : event.clientX);
  let offset = 0;
  /** @type {HTMLElement} */
  const handle = h("div", {
    class: "edge",
    role: "separator",
    tabindex: 0,
    "aria-label": `Size of the ${pane} pane`,
    "aria-orientation": isLow ? "horizontal" : "vertical",
    onpointerdown: (/** @type {PointerEvent} */ event) => {
      event.preventDefault();
      handle.setPointerCapture(event.pointerId);
      offset = size() - place(event);
    },
    onpointermove: (/** @type {PointerEvent} */ event) =>
      handle.hasPointerCapture(event.pointerId) && layout.resize(pane, offset + place(event)),
    onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
      const step = { ArrowLeft: -24, ArrowUp: -24, ArrowRight: 24, ArrowDown: 24 }[key];
      if (step) layout.resize(pane, size() + sign * step);
    },
  });
  return handle;
}

/** @param {Pane} pane */
function makePane(pane) {
  const title = `${layout.PANES[pane]} pane`;
  const strip = h("div", {
    class: "tabs",
    role: "tablist",
    onkeydown: (/** @type {KeyboardEvent} */ event) => rove(event, "tab", ["ArrowLeft", "ArrowRight"])?.click(),
  });
  const body = h("div", { class: "view", role: "tabpanel" });
  const head = h(
    "div",
    { class: "pane-head" },
    strip,
    menuButton("⋯", () => paneMenu(pane), "Move or close this view"),
  );
  const section = h("section", { class: `pane ${pane}`, "aria-label": title }, head, body);
  if (pane !== "main") section.append(edge(pane, section));
  const take = (/** @type {string} */ id) => layout.move(id, pane);
  const zone = accepting(h("div", { class: `zone ${pane}` }, title), take);
  element.append(accepting(section, take), zone);

  let listed = "";
  return () => {
    const [ids, front] = [layout.tabs(pane), layout.front(pane)];
    section.hidden = !front && pane !== "main";
    zone.hidden = !section.hidden;
    head.hidden = !front;
    section.style.setProperty("--size", layout.size(pane) ? `${layout.size(pane)}px` : null);
    if (listed !== String(ids))
      fill(
        strip,
        ids.map((id) => tab(id, pane)),
      );
    listed = String(ids);
    strip.querySelectorAll("button").forEach((control, index) => {
      control.ariaSelected = String(ids[index] === front);
      control.tabIndex = ids[index] === front ? 0 : -1;
    });
    const view = front ? instance(front) : undefined;
    body.ariaLabel = front ? VIEWS[front].title : null;
    if (view?.element !== body.firstChild) fill(body, view?.element);
    view?.update();
  };
}

/** @returns {import("./widgets.js").Widget} */
export function dock() {
  const updates = NAMES.map(makePane);
  element.append(accepting(h("div", { class: "zone window" }, "New window"), windows.float));
  return { element, update: () => updates.forEach((update) => update()) };
}
