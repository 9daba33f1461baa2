// Downloads of what the filters select.

import { button, h } from "../../../export/html/dom.js";
import * as api from "../api.js";
import * as library from "../library.js";
import * as state from "../state.js";
import { action, remote } from "../widgets.js";

export const TABLES =
  "samples waits runs processes counters cgroups threads modules functions statements instructions calls data coverage blocks uncounted".split(
    " ",
  );
/** Each one's format, label, file ending and use. */
const PROFILES = [
  ["html", "HTML page", "html", "The report and the flame graph in one file, for a ticket"],
  ["text", "Text report", "txt", "What caliper report prints"],
  ["flamegraph", "Flame graph", "svg", "An SVG with zoom and search"],
  ["folded", "Folded stacks", "folded", "A line for each stack, for scripts"],
  ["pprof", "pprof", "pprof", "For go tool pprof"],
  ["firefox", "Firefox Profiler", "firefox.json", "A timeline of each thread"],
  ["lcov", "lcov", "info", "The coverage of a precise measurement, for genhtml"],
];

/**
 * @param {string} ending
 * @param {state.Values} query
 */
function save(ending, query) {
  const stem = state.get("db").split("/").filter(Boolean).at(-1);
  return api.download(`${stem}.${ending}`, "export", { ...library.selection(), ...query });
}

export function exports() {
  const table = h(
    "select",
    { "aria-label": "Table" },
    TABLES.map((name) => h("option", {}, name)),
  );
  const formats = ["CSV", "Parquet", "JSON"].map((label) => {
    const format = label.toLowerCase();
    return button(
      label,
      action(() => save(`${table.value}.${format}`, { format, table: table.value, event: null })),
    );
  });
  const profiles = PROFILES.map(([format, label, ending, use]) => [
    button(
      label,
      action(() => save(ending, { format })),
    ),
    h("span", { class: "faint" }, use),
  ]);
  const page = h(
    "div",
    { class: "report" },
    h("h3", {}, "A table"),
    h("div", { class: "controls" }, table, formats),
    h("h3", {}, "The profile"),
    h("div", { class: "formats" }, profiles),
    h("p", { class: "faint" }, "Each has what the filters at the top select."),
  );
  return remote(
    () => state.get("db"),
    async () => page,
  );
}
