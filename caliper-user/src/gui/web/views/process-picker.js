// A live list of processes, to attach to.

import { fill, h } from "../../../export/html/dom.js";
import * as api from "../api.js";
import { problem } from "../widgets.js";

/** @typedef {{pid: number, user: string | null, name: string, command: string, cpu_ns: number | null}} Process */

const MOST_ROWS = 200;
const REFRESH_MS = 2000;

/**
 * @param {HTMLInputElement} field It holds the chosen PIDs, and may also be typed in.
 */
export function processPicker(field) {
  const find = h("input", {
    type: "search",
    placeholder: "Find by name, user or PID",
    "aria-label": "Find a process",
    oninput: () => draw(),
  });
  const list = h("div", { class: "process-list" });
  const element = h("div", { class: "process-picker" }, find, list);
  /** @type {(Process & {load: number})[]} */
  let processes = [];
  let asked = 0;
  const chosen = () => field.value.split(/[ ,]+/).filter(Boolean);

  /** @param {typeof processes[0]} process */
  function row({ pid, user, name, command, load }) {
    const checked = chosen().includes(String(pid));
    function onchange() {
      field.value = (checked ? chosen().filter((other) => other !== String(pid)) : [...chosen(), pid]).join(" ");
      field.dispatchEvent(new Event("input"));
    }
    const box = h("input", { type: "checkbox", id: `pid-${pid}`, checked, onchange, "aria-label": `${name} ${pid}` });
    const cpu = Number.isFinite(load) ? `${Math.round(100 * load)}%` : "";
    const cells = [
      h("td", { class: "number" }, pid),
      h("td", { class: "number" }, cpu),
      h("td", {}, user),
      h("td", { class: "cut", title: command }, command || name),
    ];
    return h(
      "tr",
      { class: checked && "chosen", onclick: (/** @type {Event} */ event) => event.target !== box && onchange() },
      h("td", {}, box),
      cells,
    );
  }

  function draw() {
    const wanted = find.value.toLowerCase();
    const found = processes.filter((process) =>
      `${process.pid} ${process.user} ${process.name} ${process.command}`.toLowerCase().includes(wanted),
    );
    const focused = list.contains(document.activeElement) && document.activeElement.id;
    const titles = ["", "PID", "CPU", "User", "Command"].map((title) =>
      h("th", { scope: "col", class: /PID|CPU/.test(title) && "number" }, title),
    );
    const left = found.length - MOST_ROWS;
    fill(
      list,
      h(
        "table",
        { class: "data" },
        h("thead", {}, h("tr", {}, titles)),
        h("tbody", {}, found.slice(0, MOST_ROWS).map(row)),
      ),
      found.length === 0 && h("p", { class: "faint aside" }, "No process matches."),
      left > 0 && h("p", { class: "faint aside" }, `${left} more; narrow the list to see them.`),
    );
    if (focused) document.getElementById(focused)?.focus();
  }

  async function refresh() {
    const [before, elapsedMs] = [
      new Map(processes.map((process, index) => [process.pid, { ...process, index }])),
      Date.now() - asked,
    ];
    asked = Date.now();
    /** @type {Process[]} */
    const listed = await api.get("processes");
    processes = listed.map((process) => ({
      ...process,
      load: (process.cpu_ns - before.get(process.pid)?.cpu_ns) / 1e6 / elapsedMs,
    }));
    // Rows do not move under the pointer.
    const place = (/** @type {Process} */ it) => before.get(it.pid)?.index ?? before.size;
    const isInUse = list.matches(":hover, :focus-within");
    processes.sort((a, b) => (isInUse ? place(a) - place(b) : (b.load || 0) - (a.load || 0) || b.cpu_ns - a.cpu_ns));
    draw();
  }

  field.addEventListener("input", draw);
  setInterval(() => {
    if (element.checkVisibility() && Date.now() - asked > REFRESH_MS)
      refresh().catch((error) => fill(list, problem(error)));
  }, 200);
  return element;
}
