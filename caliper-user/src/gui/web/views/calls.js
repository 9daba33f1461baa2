// Who calls the chosen function, and whom it calls.

import { h } from "../../../export/html/dom.js";
import { dataTable } from "../data-table.js";
import * as state from "../state.js";
import { group } from "../widgets.js";
import { ofFunction } from "./source.js";

/**
 * @param {"caller" | "callee"} side The one that is listed.
 * @param {string} title
 */
function neighbours(side, title) {
  const own = side === "caller" ? "callee" : "caller";
  const plan = () => ({
    query: { table: "calls", [`is.${own}`]: state.get("function"), [`is.${own}_module`]: state.get("module") },
    sort: "-weight",
    sampled: true,
    link: side,
    columns: ["weight", "calls", side, `${side}_module`],
    empty: `No ${side} was seen.`,
  });
  const table = dataTable(side, plan, (row) =>
    state.set({ function: row[side], module: row[`${side}_module`], "caller.page": null, "callee.page": null }),
  );
  return group("view", h("h3", {}, title), table);
}

export function calls() {
  return ofFunction(group("halves", neighbours("caller", "Called by"), neighbours("callee", "Calls")));
}
