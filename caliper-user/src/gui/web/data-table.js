// One of the public tables, a page at a time. The server sorts and searches it.

import { button, h } from "../../export/html/dom.js";
import { count, counted, percent, weight } from "../../export/html/format.js";
import * as api from "./api.js";
import * as library from "./library.js";
import * as state from "./state.js";
import { blank, remote } from "./widgets.js";

/** @typedef {Record<string, any>} Row */
/**
 * @typedef {object} Plan
 * @property {state.Values} query Parameters of the route, over those of the selection.
 * @property {string} [sort] The default order.
 * @property {string[]} [columns] Without them, all that say something.
 * @property {boolean} [sampled] Its rows are of one event.
 * @property {string} [link] The column that leads on.
 * @property {string} [empty]
 */

const PAGE = 200;
const UNTOLD = ["event", "unit", "build_id"];
const IDS = /^(pid|ppid|tid|line|exit_status|process_id)$/;
const CODE = /^(function|caller|callee|instruction|address)$/;
/** @type {Record<string, string>} */
const TITLES = {
  self_weight: "Self",
  total_weight: "Total",
  weight: "Share",
  self_samples: "Samples",
  pid: "PID",
  ppid: "Parent",
  tid: "TID",
  cpu_ns: "CPU time",
  max_rss: "Peak RSS (bytes)",
  process_id: "ID",
  caller_module: "Module",
  callee_module: "Module",
  argv0: "argv[0]",
};

/** @param {string} column */
function titleOf(column) {
  return TITLES[column] ?? column[0].toUpperCase() + column.slice(1).replaceAll("_", " ");
}

/**
 * @param {string} column
 * @param {any} value
 * @param {library.Event | undefined} event
 */
function cell(column, value, event) {
  if (value === null) return h("td");
  if (column.endsWith("weight") && event) {
    const amount = h("span", { class: "faint" }, weight(event.unit, value, event.weight));
    return h(
      "td",
      { class: "number share", "--share": value / (event.weight || 1) },
      amount,
      h("span", {}, percent(value, event.weight)),
    );
  }
  if (column.endsWith("_ns")) return h("td", { class: "number" }, weight("ns", value));
  if (IDS.test(column)) return h("td", { class: "number" }, value);
  if (typeof value === "number") return h("td", { class: "number" }, count(value));
  const text = typeof value === "boolean" ? (value ? "yes" : "no") : [value].flat().join(" ");
  return h("td", { class: CODE.test(column) ? "function cut" : "cut", title: text.length > 40 && text }, text);
}

/**
 * @param {string} id Its keys in the state are `ID.sort`, `ID.find` and `ID.page`.
 * @param {() => Plan} plan
 * @param {(row: Row) => void} [follow] What a row's link does.
 */
export function dataTable(id, plan, follow) {
  const query = () => {
    const { sort, ...rest } = plan();
    const page = Number(state.get(`${id}.page`)) || 0;
    return {
      ...rest,
      page,
      sort: state.get(`${id}.sort`) || sort,
      find: state.get(`${id}.find`),
      selection: library.selection(),
    };
  };
  return remote(query, async ({ selection, query, sort, find, page, columns, sampled, link, empty }, signal) => {
    const { event } = await library.facts();
    const asked = {
      ...selection,
      ...query,
      "is.event": sampled ? event?.name : null,
      sort,
      find,
      offset: page * PAGE,
      limit: PAGE,
    };
    /** @type {{columns: string[], rows: Row[], total: number}} */
    const { rows, total, ...table } = await api.get("table", asked, signal);
    if (total === 0) return blank(find ? `No row has “${find}”.` : (empty ?? "This table has no rows."));
    const wanted =
      columns ?? table.columns.filter((column) => !UNTOLD.includes(column) || (column === "event" && !sampled));
    const tells = (/** @type {string} */ it) =>
      rows.some((row) => row[it] !== null) && (Boolean(event) || !/weight|samples/.test(it));
    const shown = wanted.filter((column) => column === link || tells(column));

    const header = (/** @type {string} */ column) => {
      const isNumber = IDS.test(column) || rows.some((row) => typeof row[column] === "number");
      const [first, second] = isNumber && !IDS.test(column) ? [`-${column}`, column] : [column, `-${column}`];
      const order = sort === column ? "ascending" : sort === `-${column}` ? "descending" : null;
      const resort = () => state.set({ [`${id}.sort`]: sort === first ? second : first, [`${id}.page`]: null });
      return h(
        "th",
        { scope: "col", class: isNumber && "number", "aria-sort": order },
        button(titleOf(column), resort, { class: "link", "data-place": column }),
      );
    };
    const line = (/** @type {Row} */ row) => {
      const cells = shown.map((column) => cell(column, row[column], event));
      const leading = cells[shown.indexOf(link)];
      leading?.replaceChildren(
        button(leading.textContent || "(unknown)", () => follow(row), { class: "link", "data-place": "row" }),
      );
      return h("tr", {}, cells);
    };
    const turn = (/** @type {string} */ label, /** @type {number} */ to) =>
      button(label, () => state.set({ [`${id}.page`]: to || null }), {
        disabled: to < 0 || to * PAGE >= total,
        "data-place": label,
      });
    const range = `${count(page * PAGE + 1)} to ${count(page * PAGE + rows.length)} of ${counted(total, "row")}`;
    return [
      h("table", { class: "data" }, h("thead", {}, h("tr", {}, shown.map(header))), h("tbody", {}, rows.map(line))),
      (total > PAGE || page > 0) &&
        h(
          "div",
          { class: "pager" },
          turn("Previous", page - 1),
          turn("Next", page + 1),
          h("span", { class: "faint" }, range),
        ),
    ];
  });
}

/**
 * What puts a table back to its start.
 * @param {string} id
 */
export function afresh(id) {
  return { [`${id}.sort`]: "", [`${id}.find`]: "", [`${id}.page`]: "" };
}
