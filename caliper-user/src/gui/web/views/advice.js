// The findings of `caliper advise`.

import { h } from "../../../export/html/dom.js";
import * as api from "../api.js";
import * as library from "../library.js";
import { blank, remote } from "../widgets.js";

/** @param {{rule: string, title: string, evidence: string[], advice: string, next: string}} finding */
function card({ rule, title, evidence, advice, next }) {
  return h(
    "article",
    {},
    h("h3", {}, title, h("code", { class: "faint" }, rule)),
    h(
      "ul",
      {},
      evidence.map((line) => h("li", {}, line)),
    ),
    h("p", {}, advice),
    h("pre", { class: "command" }, next),
  );
}

export function advice() {
  return remote(library.selection, async (query, signal) => {
    const { findings } = await api.get("advice", query, signal);
    return findings.length > 0
      ? h("div", { class: "report advice" }, findings.map(card))
      : blank("No rule found anything that stands out.");
  });
}
