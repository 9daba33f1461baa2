// A report's outline, as `report/outline.rs` gives it.

import { h } from "./dom.js";

/** @typedef {{text: string, tone: string}} Toned */
/** @typedef {Toned & {indent: number, mark: string}} Cell */
/**
 * @typedef {{type: "title" | "heading", text: string}
 *   | {type: "field", label: string} & Toned
 *   | {type: "paragraph"} & Toned
 *   | {type: "grid", columns: [string, string][], rows: Cell[][]}
 *   | {type: "line", spans: [string, string][]}} Block
 */

/**
 * @param {[string, string][]} columns Each one's title and kind.
 * @param {Cell[][]} rows
 */
function grid(columns, rows) {
  const used = [...columns.keys()].filter((index) => rows.some((row) => row[index]?.text));
  const titles = used.map((index) =>
    h("th", { class: columns[index][1] === "number" && "number", scope: "col" }, columns[index][0]),
  );
  const cell = (/** @type {Cell} */ { text, tone, indent, mark }, /** @type {number} */ index) =>
    // The text report draws a histogram's bars with this character.
    !columns[index][0] && /^#+$/.test(text)
      ? h("td", {}, h("div", { class: "bar", "--length": text.length }))
      : h("td", { class: `${columns[index][1]} ${tone}`, "--indent": indent }, mark, text);
  const cells = (/** @type {Cell[]} */ row) => used.map((index) => (row[index] ? cell(row[index], index) : h("td")));
  const head = columns.some(([title]) => title) && h("thead", {}, h("tr", {}, titles));
  const body = rows.map((row) => h("tr", { class: row.length === 0 && "gap" }, cells(row)));
  return h("div", { class: "wide" }, h("table", {}, head, h("tbody", {}, body)));
}

/** @param {Block[]} blocks */
export function report(blocks) {
  const page = h("div", { class: "report" });
  /** Fields share one list, and lines one listing, for as long as they follow each other. */
  const open = (/** @type {"dl" | "pre"} */ tag) =>
    page.lastElementChild?.localName === tag ? page.lastElementChild : page.appendChild(h(tag));
  for (const block of blocks) {
    if (block.type === "title") page.append(h("h2", {}, block.text));
    else if (block.type === "heading") page.append(h("h3", {}, block.text));
    else if (block.type === "paragraph") page.append(h("p", { class: block.tone }, block.text));
    else if (block.type === "grid") page.append(grid(block.columns, block.rows));
    else if (block.type === "field") {
      if (block.label) open("dl").append(h("dt", {}, block.label));
      open("dl").append(h("dd", { class: block.tone }, block.text));
    } else if (block.type === "line" && block.spans.length > 0) {
      open("pre").append(...block.spans.map(([text, tone]) => h("span", { class: tone }, text)), "\n");
    }
  }
  return page;
}
