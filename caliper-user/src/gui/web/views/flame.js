// The flame graph. The server sends what is wide enough to see at the present zoom.

import { button, h } from "../../../export/html/dom.js";
import { lineage, sampledLook } from "../../../export/html/flame-boxes.js";
import { FlameChart } from "../../../export/html/flame-chart.js";
import { percent } from "../../../export/html/format.js";
import * as api from "../api.js";
import * as layout from "../layout.js";
import * as library from "../library.js";
import * as state from "../state.js";
import { blank, group, picker, remote, segments, textBox } from "../widgets.js";

const GROUPS = [
  ["", "program, if several"],
  ["none", "nothing"],
  ["executable", "program"],
  ["process", "process"],
  ["cgroup", "cgroup"],
];

/**
 * A graph with its search box and its reset button.
 * @param {string} route
 * @param {string} prefix Of its keys `zoom` and `search` in the state.
 * @param {() => state.Values} query
 * @param {() => Promise<import("../../../export/html/flame-boxes.js").Look | undefined>} look There is none without samples.
 */
export function zoomable(route, prefix, query, look) {
  const [zoomKey, searchKey] = [`${prefix}zoom`, `${prefix}search`];
  const chart = new FlameChart((box) => {
    const path = lineage(box)
      .slice(1)
      .map((step) => step.key);
    state.set({
      [zoomKey]: path.join("."),
      ...(box.module ? { function: box.name, module: box.module } : {}),
    });
  });
  const [search, found] = [
    textBox("Search functions", searchKey, "search"),
    h("span", { class: "faint", role: "status" }),
  ];
  search.element.addEventListener("keydown", ({ key }) => key === "Enter" && chart.zoomToWidestMatch());
  const reset = button("Reset zoom", () => state.set({ [zoomKey]: null }));
  const graph = remote(
    () => ({
      ...query(),
      zoom: state.get(zoomKey),
      search: state.get(searchKey),
    }),
    async (asked, signal) => {
      const colors = await look();
      /** @type {import("../../../export/html/flame-boxes.js").Slice} */
      const slice = colors && (await api.get(route, asked, signal));
      if (!slice || slice.boxes.length < 2) return blank("There are no samples to draw.");
      chart.show(slice, colors);
      found.textContent = slice.matched === null ? "" : `${percent(slice.matched, chart.top.width)} matched`;
      return chart.element;
    },
  );
  let marked = "";
  function update() {
    reset.disabled = !state.get(zoomKey);
    if (marked !== state.get(searchKey)) chart.mark((marked = state.get(searchKey)));
    graph.update();
  }
  return {
    controls: group("controls", search, reset, found),
    graph: { ...graph, update },
  };
}

export function flame() {
  const query = () => ({
    ...library.selection(),
    inverted: state.get("inverted"),
    "group-by": state.get("group-by") || "auto",
  });
  const look = () => library.facts().then(({ event }) => event && sampledLook(event));
  const { controls, graph } = zoomable("flame", "", query, look);
  const direction = segments("inverted", { false: "Top down", true: "Inverted" }, { zoom: null });
  const links = [button("Source", () => layout.show("source")), button("Callers", () => layout.show("calls"))];
  const bar = group(
    "toolbar",
    direction,
    picker("Group by", "group-by", () => GROUPS, { zoom: null }),
    controls,
    ...links,
  );
  const view = group("view", bar, graph);
  function update() {
    for (const link of links) link.disabled = !state.get("function");
    view.update();
  }
  return { ...view, update };
}
