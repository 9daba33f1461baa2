// The views that show a part of the text report, and the tables behind it.

import { report } from "../../../export/html/blocks.js";
import * as api from "../api.js";
import { afresh, dataTable } from "../data-table.js";
import * as library from "../library.js";
import * as state from "../state.js";
import { blank, group, oneOf, remote, segments, textBox } from "../widgets.js";

/** @type {Record<string, string[]>} Of the tables that have more than fit. */
const COLUMNS = {
  processes: "pid ppid process cpu_ns max_rss exit_status origin handling start path cgroup args".split(" "),
};

/**
 * @param {string} topic
 * @param {string} empty
 */
function outline(topic, empty) {
  return remote(library.selection, async (query, signal) => {
    const { blocks } = await api.get("report", { ...query, topic }, signal);
    return blocks.length > 0 ? report(blocks) : blank(empty);
  });
}

/**
 * @param {string} topic
 * @param {string} empty
 * @param {Record<string, string>} tables Their labels, by name.
 */
function withTables(topic, empty, tables) {
  const key = `${topic}.table`;
  const find = textBox("Find", `${topic}.find`, "search", { [`${topic}.page`]: null });
  const table = dataTable(topic, () => ({ query: { table: state.get(key) }, columns: COLUMNS[state.get(key)], empty }));
  const body = oneOf(() => (state.get(key) ? "table" : "report"), { report: outline(topic, empty), table });
  const view = group(
    "view",
    group("toolbar", segments(key, { report: "Report", ...tables }, afresh(topic)), find),
    body,
  );
  function update() {
    find.element.hidden = !state.get(key);
    view.update();
  }
  return { ...view, update };
}

export function summary() {
  const parts = { summary: outline("summary", ""), whole: outline("whole", "") };
  const choice = segments("summary", { summary: "Overview", whole: "Whole report" });
  return group(
    "view",
    group("toolbar", choice),
    oneOf(() => state.get("summary"), parts),
  );
}

export function tree() {
  return withTables("tree", "This run has one process, and so no tree.", { processes: "Table" });
}

export function counters() {
  return withTables(
    "counters",
    "Nothing was counted. Measure with ecount, or name events to count beside any measurement.",
    { counters: "Table" },
  );
}

export function waits() {
  return outline(
    "waits",
    "This run has no waits. Measure with offcpu for each wait, or with cstack for the wall clock.",
  );
}

export function counts() {
  const empty =
    "There are no such counts. Measure calls with fcount or cgprof, basic blocks with acount, and coverage with fcover.";
  return withTables("counts", empty, { coverage: "Coverage", blocks: "Blocks", uncounted: "Not counted" });
}
