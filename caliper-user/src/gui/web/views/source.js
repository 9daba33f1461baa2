// The chosen function's source and machine code, with their samples.

import { fill, h } from "../../../export/html/dom.js";
import { percent } from "../../../export/html/format.js";
import * as api from "../api.js";
import * as library from "../library.js";
import * as state from "../state.js";
import { blank, group, oneOf, remote, segments } from "../widgets.js";

/** @typedef {import("../widgets.js").Widget} Widget */
/** @typedef {{samples: number, weight: number}} Tally */
/** @typedef {{line: number | null, address?: string, text: string | null, self: Tally, total?: Tally}} Line */
/**
 * @typedef {object} Code
 * @property {Tally} self
 * @property {Tally} total
 * @property {{file: string, caveat: string | null, lines: Line[]}[]} files
 * @property {{shown: {function: string, instructions: Line[]}[], total: number}} listings
 */

/**
 * Puts a view under the name of the chosen function, or says how to choose one.
 * @param {Widget} body
 * @param {Widget[]} controls
 * @returns {Widget}
 */
export function ofFunction(body, ...controls) {
  const name = h("span", { class: "subject" });
  const update = () =>
    fill(
      name,
      h("span", { class: "function strong cut" }, state.get("function")),
      h("span", { class: "faint" }, state.get("module")),
    );
  return oneOf(() => (state.get("function") ? "chosen" : "none"), {
    none: group("view", blank("Choose a function in the flame graph or in a table.")),
    chosen: group("view", group("toolbar", ...controls, { element: name, update }), body),
  });
}

/**
 * @param {Line[]} lines
 * @param {Code} code As in the report, shares are of the function's own Self and Total.
 */
function listing(lines, code) {
  const isSource = !lines[0]?.address;
  const heat = (/** @type {Line} */ it) => it.self.weight + (it.total?.weight ?? 0);
  const hottest = lines.reduce((most, it) => (heat(it) > heat(most) ? it : most), lines[0]);
  const share = (/** @type {Tally} */ { weight }, /** @type {Tally} */ { weight: whole }) =>
    h("td", { class: "number share", "--share": weight / (whole || 1) }, weight > 0 && percent(weight, whole));
  const row = (/** @type {Line} */ it, /** @type {number} */ index) =>
    h(
      "tr",
      {
        class: [it === hottest && "hottest", isSource && it.line > lines[index - 1]?.line + 1 && "after-gap"]
          .filter(Boolean)
          .join(" "),
      },
      share(it.self, code.self),
      isSource ? share(it.total, code.total) : h("td", { class: "function faint" }, it.address),
      h("td", { class: "number faint" }, it.line),
      h("td", { class: "function" }, it.text),
    );
  const titles = ["Self", isSource ? "Total" : "Address", "Line", isSource ? "Source" : "Instruction"];
  const head = titles.map((title, index) =>
    h("th", { scope: "col", class: index < 3 && title !== "Address" && "number" }, title),
  );
  return h("table", { class: "data listing" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, lines.map(row)));
}

export function source() {
  const query = () => ({
    ...library.selection(),
    function: state.get("function"),
    module: state.get("module"),
    code: state.get("code"),
  });
  const body = remote(
    query,
    async (asked, signal) => {
      const { event } = await library.facts();
      if (!event) return blank("This run has no samples. The view Counts shows what it counted.");
      /** @type {Code} */
      const whole = await api.get("source", asked, signal);
      const { files, listings } = whole;
      const [own, total] = [whole.self, whole.total].map((tally) => percent(tally.weight, event.weight));
      const base = h(
        "p",
        { class: "faint aside" },
        `Shares are of this function, which has ${own} Self and ${total} Total.`,
      );
      if (asked.code === "machine") {
        const left = listings.total - listings.shown.length;
        const parts = listings.shown.map((code) => [h("h3", {}, code.function), listing(code.instructions, whole)]);
        if (parts.length === 0)
          return blank(
            "No machine code was stored for it: no sample fell in the function itself, or it is not in a file.",
          );
        return [
          base,
          parts,
          left > 0 && h("p", { class: "faint aside" }, `Left out: ${left} colder places where it was inlined.`),
        ];
      }
      if (files.length === 0)
        return blank(
          "It has no line numbers, or no samples in this selection. Native code needs -g, or its debug package.",
        );
      return [
        base,
        files.map((file) => [
          h("h3", {}, file.file),
          file.caveat && h("p", { class: "warm aside" }, file.caveat),
          listing(file.lines, whole),
        ]),
      ];
    },
    () => body.element.querySelector(".hottest")?.scrollIntoView({ block: "center" }),
  );
  return ofFunction(body, segments("code", { source: "Source", machine: "Disassembly" }));
}
