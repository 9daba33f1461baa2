// Every view.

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

/** @type {Record<string, {title: string, make: () => Widget}>} */
export const VIEWS = {
  databases: { title: "Databases", make: databases },
  collect: { title: "Collect", make: collect },
  summary: { title: "Summary", make: summary },
  flame: { title: "Flame Graph", make: flame },
  tables: { title: "Tables", make: tables },
  tree: { title: "Process Tree", make: tree },
  counters: { title: "Counters", make: counters },
  waits: { title: "Waits", make: waits },
  counts: { title: "Counts", make: counts },
  diff: { title: "Diff", make: diff },
  advice: { title: "Advice", make: advice },
  sql: { title: "SQL", make: sql },
  exports: { title: "Export", make: exports },
  timeline: { title: "Timeline", make: timeline },
  source: { title: "Source", make: source },
  calls: { title: "Callers and Callees", make: calls },
  output: { title: "Output", make: output },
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
