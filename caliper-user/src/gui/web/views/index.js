// Every view, with the pane that it starts in.

import { advice } from "./advice.js";
import { calls } from "./calls.js";
import { collect } from "./collect.js";
import { databases } from "./databases.js";
import { diff } from "./diff.js";
import { exports } from "./exports.js";
import { flame } from "./flame.js";
import { output } from "./output.js";
import { counters, counts, summary, tree, waits } from "./reports.js";
import { source } from "./source.js";
import { sql } from "./sql.js";
import { tables } from "./tables.js";
import { timeline } from "./timeline.js";

/** @typedef {import("../widgets.js").Widget} Widget */

/** @type {Record<string, {title: string, pane: import("../layout.js").Pane, make: () => Widget}>} */
export const VIEWS = {
  databases: { title: "Databases", pane: "left", make: databases },
  collect: { title: "Collect", pane: "main", make: collect },
  summary: { title: "Summary", pane: "main", make: summary },
  flame: { title: "Flame Graph", pane: "main", make: flame },
  tables: { title: "Tables", pane: "main", make: tables },
  tree: { title: "Process Tree", pane: "main", make: tree },
  counters: { title: "Counters", pane: "main", make: counters },
  waits: { title: "Waits", pane: "main", make: waits },
  counts: { title: "Counts", pane: "main", make: counts },
  diff: { title: "Diff", pane: "main", make: diff },
  advice: { title: "Advice", pane: "main", make: advice },
  sql: { title: "SQL", pane: "main", make: sql },
  exports: { title: "Export", pane: "main", make: exports },
  timeline: { title: "Timeline", pane: "bottom", make: timeline },
  source: { title: "Source", pane: "bottom", make: source },
  calls: { title: "Callers and Callees", pane: "bottom", make: calls },
  output: { title: "Output", pane: "bottom", make: output },
};

/** @type {Record<string, Widget>} */
const made = {};

/**
 * A view is made when it is first shown, and keeps what was typed into it wherever it goes.
 * @param {string} id
 */
export function instance(id) {
  return (made[id] ??= VIEWS[id].make());
}
