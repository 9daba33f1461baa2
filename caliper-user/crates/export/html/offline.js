// The exported page: a flame graph for each event, and then the report.

import { report } from "./blocks.js";
import { button, h } from "./dom.js";
import { sampledLook } from "./flame-boxes.js";
import { FlameChart } from "./flame-chart.js";
import { percent } from "./format.js";

/** @typedef {{event: string, unit: import("./format.js").Unit, noun: string, slice: import("./flame-boxes.js").Slice}} Graph */

/** @param {Graph} graph */
function section(graph) {
  const search = h("input", { type: "search", placeholder: "Search functions", "aria-label": "Search functions" });
  const found = h("span", { class: "faint", role: "status" });
  const mark = () => {
    const width = chart.mark(search.value);
    found.textContent = search.value && `${percent(width, chart.top.width)} matched`;
  };
  const chart = new FlameChart(mark);
  search.addEventListener("input", mark);
  search.addEventListener("keydown", ({ key }) => key === "Enter" && chart.zoomToWidestMatch());
  chart.show(graph.slice, sampledLook(graph));
  return h(
    "section",
    {},
    h("h3", {}, `Flame graph of ${graph.event}`),
    h(
      "div",
      { class: "toolbar" },
      search,
      button("Reset zoom", () => chart.zoomOut()),
      found,
    ),
    chart.element,
    h("p", { class: "faint" }, "Frames under 0.01% of the whole are left out, of the search too."),
  );
}

/** @type {{blocks: import("./blocks.js").Block[], graphs: Graph[]}} */
const { blocks, graphs } = JSON.parse(document.getElementById("data").textContent);
const whole = report(blocks);
const sections = graphs.filter((graph) => graph.slice.boxes.length > 1).map(section);
// They follow the run's own facts.
(whole.querySelector("dl") ?? whole.firstElementChild).after(...sections);
document.body.append(h("main", {}, whole));
