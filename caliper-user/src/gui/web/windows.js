// Views in windows of their own. Each such window runs the whole application with one view, and
// they keep one state between them, so either side can be reloaded.

import * as layout from "./layout.js";
import * as state from "./state.js";

/** @typedef {{fragment?: string, here?: string, gone?: string, roll?: boolean, close?: string}} Message */

const query = new URLSearchParams(location.search);
/** The view of this window, unless it is the main one. */
export const own = query.get("window");
// A window's name outlasts a reload, and tells this family of windows from another tab's.
const family = query.get("family") ?? (window.name ||= `caliper-${Math.random().toString(36).slice(2)}`);
const channel = new BroadcastChannel(family);
let shared = state.fragment();

/** @param {Message} message */
const tell = (message) => channel.postMessage(message);

/** @param {Message} message */
function hear({ fragment, here, gone, roll, close }) {
  if (fragment !== undefined) state.adopt((shared = fragment), "replace");
  if (own) {
    if (roll) tell({ here: own });
    if (close === own || close === "all") window.close();
  } else if (here) {
    layout.floating.add(here);
    state.notify();
  } else if (layout.floating.delete(gone)) {
    layout.reveal(gone);
  }
}

export function join() {
  channel.addEventListener("message", ({ data }) => hear(data));
  state.subscribe(() => shared !== state.fragment() && tell({ fragment: (shared = state.fragment()) }));
  tell(own ? { here: own } : { roll: true });
  if (own) addEventListener("pagehide", () => tell({ gone: own }));
}

/** @param {string} id */
export function float(id) {
  open(
    `/?${new URLSearchParams({ window: id, family })}#${state.fragment()}`,
    `${family}-${id}`,
    "popup,width=1000,height=700",
  );
}

/** @param {string} id A view, or "all". */
export function dock(id) {
  tell({ close: id });
}
