// A flame graph on a canvas, for the mouse and the keyboard. Only the rows in sight are drawn.

import { fill, h, sanitize } from "./dom.js";
import { MATCH, descend, lineage, matches, outermostMatches, unpack } from "./flame-boxes.js";

/** @typedef {import("./flame-boxes.js").Box} Box */

const ROW = 19;
const INK = "#15181d";
const HELP = "Click a frame to zoom. Arrow keys move, Enter zooms, Escape zooms out.";

export class FlameChart {
  #canvas = h("canvas");
  #spacer = h("div", {}, this.#canvas);
  #scroller = h(
    "div",
    { class: "flame-rows", tabindex: 0, role: "application", "aria-label": `Flame graph. ${HELP}` },
    this.#spacer,
  );
  #status = h("div", { class: "flame-status", role: "status" });
  #legend = h("div", { class: "legend" });
  element = h("div", { class: "flame" }, this.#scroller, h("div", { class: "flame-foot" }, this.#status, this.#legend));

  /** @type {import("./flame-boxes.js").Look} */
  #look;
  /** @type {Box} The box that fills the width. */
  #top;
  /** The depth above which the slice has only the way down to its zoomed box. */
  #whole = 0;
  /** @type {Box} The keyboard's place. */
  #cursor;
  #search = "";
  #frame = 0;
  #onZoom;

  /** @param {(box: Box) => void} [onZoom] */
  constructor(onZoom = () => {}) {
    this.#onZoom = onZoom;
    new ResizeObserver(() => this.#redraw()).observe(this.#scroller);
    this.#scroller.addEventListener("scroll", () => this.#redraw());
    this.#scroller.addEventListener("keydown", (event) => this.#press(event));
    this.#canvas.addEventListener("click", (event) => this.#zoom(this.#boxAt(event)));
    this.#canvas.addEventListener("mousemove", (event) => this.#tell(this.#boxAt(event)));
    this.#canvas.addEventListener("mouseleave", () => this.#tell(undefined));
  }

  /**
   * @param {import("./flame-boxes.js").Slice} slice
   * @param {import("./flame-boxes.js").Look} look
   */
  show(slice, look) {
    this.#look = look;
    this.#whole = slice.zoomed;
    fill(
      this.#legend,
      look.legend(slice.names).map(([color, meaning]) => h("span", { "--swatch": color }, meaning)),
    );
    this.#widen(unpack(slice)[slice.zoomed]);
  }

  /** The box that fills the width. */
  get top() {
    return this.#top;
  }

  /**
   * Marks the names that have `text`, and returns the width under `top` that passes through them.
   * @param {string} text
   */
  mark(text) {
    this.#search = text.toLowerCase();
    this.#redraw();
    return this.#matches().reduce((sum, box) => sum + box.width, 0);
  }

  zoomToWidestMatch() {
    this.#zoom(this.#matches()[0]);
  }

  zoomOut() {
    this.#zoom(lineage(this.#top)[0]);
  }

  #matches() {
    return this.#top ? outermostMatches(this.#top, this.#search) : [];
  }

  /** @param {Box | undefined} box */
  #zoom(box) {
    if (!box) return;
    if (box.depth >= this.#whole) this.#widen(box);
    this.#onZoom(box);
  }

  /** @param {Box} box */
  #widen(box) {
    this.#top = box;
    let deepest = 0;
    descend(box, (below) => {
      deepest = Math.max(deepest, below.depth);
      return below.width * 4000 > box.width;
    });
    this.#spacer.style.height = `${(deepest + 1) * ROW}px`;
    this.#moveTo(box);
  }

  /** @param {Box} box */
  #moveTo(box) {
    const [scroller, y] = [this.#scroller, box.depth * ROW];
    this.#cursor = box;
    if (scroller.clientHeight > 0) {
      scroller.scrollTop = Math.min(y, Math.max(scroller.scrollTop, y + 2 * ROW - scroller.clientHeight));
    }
    this.#redraw();
    this.#tell(undefined);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const box = this.#cursor;
    if (!box || event.altKey) return;
    const siblings = box.depth > this.#top.depth ? box.parent.children : [box];
    const below = box.depth < this.#top.depth ? [lineage(this.#top)[box.depth + 1]] : box.children;
    /** @type {Record<string, Box | undefined>} */
    const moves = {
      ArrowUp: box.parent,
      ArrowDown: below.reduce((widest, it) => (it.width > widest.width ? it : widest), below[0]),
      ArrowLeft: siblings[siblings.indexOf(box) - 1],
      ArrowRight: siblings[siblings.indexOf(box) + 1],
    };
    if (event.key === "Enter") this.#zoom(box);
    else if (event.key === "Escape") this.zoomOut();
    else if (event.key in moves) this.#moveTo(moves[event.key] ?? box);
    else return;
    event.preventDefault();
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const [top, depth] = [this.#top, Math.floor((offsetY + this.#scroller.scrollTop) / ROW)];
    if (!top) return undefined;
    const x = top.left + (offsetX / this.#canvas.clientWidth) * top.width;
    let box = lineage(top)[Math.min(depth, top.depth)];
    while (box && box.depth < depth)
      box = box.children.find((child) => child.left <= x && x < child.left + child.width);
    return box;
  }

  /** @param {Box | undefined} pointed */
  #tell(pointed) {
    const box = pointed ?? this.#cursor;
    if (!box) return;
    const figures = this.#look.figures(box, lineage(box)[0].width);
    this.#canvas.classList.toggle("pointing", Boolean(pointed));
    this.#canvas.title = pointed ? sanitize(`${box.name}\n${figures}`) : "";
    fill(
      this.#status,
      h("span", { class: "function strong" }, box.name),
      box.module && h("span", { class: "faint" }, box.module),
      h("span", {}, figures),
      box.depth === 0 && h("span", { class: "faint" }, HELP),
    );
  }

  /** However often it is asked for, it happens once before the next frame. */
  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    const [canvas, top, { clientWidth: width, clientHeight, scrollTop }] = [this.#canvas, this.#top, this.#scroller];
    if (!top || width === 0) return;
    const height = Math.min(clientHeight, this.#spacer.clientHeight);
    const size = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    canvas.style.height = `${height}px`;
    const pen = canvas.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    pen.strokeStyle = INK;
    const letter = pen.measureText("m").width;

    /** @type {(box: Box, x: number, w: number) => void} */
    const paint = (box, x, w) => {
      const y = box.depth * ROW - scrollTop;
      if (y < -ROW || y > height) return;
      pen.fillStyle = matches(box, this.#search) ? MATCH : this.#look.color(box);
      pen.fillRect(x, y, w > 3 ? w - 1 : w, ROW - 1);
      const room = Math.floor((w - 8) / letter);
      if (room > 2) {
        const text = box.name.length > room ? `${box.name.slice(0, room - 1)}…` : box.name;
        pen.fillStyle = INK;
        pen.fillText(sanitize(text), x + 4, y + 13, w - 8);
      }
      if (box === this.#cursor && box.depth > 0) pen.strokeRect(x + 1.5, y + 1.5, Math.max(w - 4, 1), ROW - 4);
    };
    pen.globalAlpha = 0.62;
    for (const box of lineage(top).slice(0, -1)) paint(box, 0, width);
    pen.globalAlpha = 1;
    const scale = width / (top.width || 1);
    descend(top, (box) => {
      if (box.width * scale < 0.4 || box.depth * ROW > scrollTop + height) return false;
      paint(box, (box.left - top.left) * scale, box.width * scale);
      return true;
    });
  }
}
