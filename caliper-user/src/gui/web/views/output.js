// What the latest run's program, and Caliper, have printed.

import { fill, h } from "../../../export/html/dom.js";
import * as run from "../run.js";
import { blank } from "../widgets.js";

// eslint-disable-next-line no-control-regex -- Colours and cursor moves mean nothing here.
const TERMINAL_CODES = /\x1b\[[0-9;?]*[a-zA-Z]|\r(?=\n)/g;

/** @returns {import("../widgets.js").Widget} */
export function output() {
  const element = h("div", { class: "content", tabindex: 0 });
  /** @type {string | undefined} */
  let shown;
  function update() {
    const key = `${run.latest?.id} ${run.latest?.output_to}`;
    if (key === shown) return;
    shown = key;
    if (!run.latest) return fill(element, blank("A run's output appears here."));
    const follows = element.scrollHeight - element.scrollTop - element.clientHeight < 30;
    const text = run.output.text.replace(TERMINAL_CODES, "").replaceAll("\r", "\n");
    const cut = run.output.cut && h("span", { class: "warm" }, "Only the end of the output is kept.\n");
    fill(element, h("pre", { class: "output" }, h("span", { class: "faint" }, `$ ${run.latest.command}\n`), cut, text));
    if (follows) element.scrollTop = element.scrollHeight;
  }
  return { element, update };
}
