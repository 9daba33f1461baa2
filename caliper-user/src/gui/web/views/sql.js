// A box for `caliper query`.

import { button, h } from "../../../export/html/dom.js";
import { count, counted } from "../../../export/html/format.js";
import * as api from "../api.js";
import * as library from "../library.js";
import * as state from "../state.js";
import { action, blank, remote } from "../widgets.js";
import { TABLES } from "./exports.js";

const EXAMPLE =
  "SELECT process, function, ROUND(SUM(cpu_ns) / 1e6, 1) AS ms\nFROM samples\nGROUP BY process, function\nORDER BY ms DESC\nLIMIT 20";

/** @param {unknown} value */
function cell(value) {
  if (value === null) return h("td", { class: "faint" }, "null");
  if (typeof value === "number") return h("td", { class: "number" }, value);
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  return h("td", { class: "cut", title: text.length > 40 && text }, text);
}

/** @param {{rows: Record<string, unknown>[], more: boolean, warnings: string[]}} answer */
function answerTable({ rows, more, warnings }) {
  const titles = Object.entries(rows[0] ?? {}).map(([name, value]) =>
    h("th", { scope: "col", class: typeof value === "number" && "number" }, name),
  );
  const body = rows.map((row) => h("tr", {}, Object.values(row).map(cell)));
  const size = more
    ? `Only the first ${count(rows.length)} rows are shown. A download has them all.`
    : counted(rows.length, "row");
  return [
    h("p", { class: more ? "warm aside" : "faint aside", role: "status" }, size),
    warnings.map((warning) => h("p", { class: "warm aside" }, warning)),
    h("table", { class: "data snug" }, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)),
  ];
}

/** @returns {import("../widgets.js").Widget} */
export function sql() {
  const editor = h("textarea", { class: "function", rows: 6, spellcheck: "false", "aria-label": "SQL" });
  const ask = () => state.set({ sql: editor.value });
  editor.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && ask());
  const save = (/** @type {string} */ format) =>
    action(() => api.download(`query.${format}`, "query", { ...library.selection(), format }, { sql: editor.value }));
  const answer = remote(
    () => ({ selection: library.selection(), sql: state.get("sql") }),
    async ({ selection, sql }, signal) =>
      sql
        ? answerTable(await api.post("query", { sql }, selection, signal))
        : blank(`The tables are ${TABLES.join(", ")}.`),
  );
  const buttons = [
    button("Run", ask, { class: "primary" }),
    button("Download CSV", save("csv")),
    button("Download Parquet", save("parquet")),
  ];
  const bar = h("div", { class: "toolbar" }, editor, buttons, h("span", { class: "faint" }, "Ctrl+Enter runs it."));
  /** @type {string | undefined} */
  let known;
  function update() {
    if (known !== state.get("sql")) editor.value = (known = state.get("sql")) || EXAMPLE;
    answer.update();
  }
  return { element: h("div", { class: "view" }, bar, answer.element), update };
}
