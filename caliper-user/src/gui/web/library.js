// The served databases, and the facts of those that are chosen.

import * as api from "./api.js";
import * as drill from "./drill.js";
import * as state from "./state.js";

/**
 * @typedef {object} Entry
 * @property {string} name
 * @property {"database" | "store"} kind
 * @property {boolean} default
 * @property {boolean} own It is in the databases folder, so it can be renamed and deleted.
 * @property {api.Refusal} [problem]
 * @property {string} [version]
 * @property {string} [measurement]
 * @property {string} [target]
 * @property {number} [start] In microseconds.
 * @property {number} [samples]
 * @property {boolean} [finished]
 */
/**
 * @typedef {object} Event
 * @property {string} name
 * @property {import("../../export/html/format.js").Unit} unit
 * @property {string} noun
 * @property {number} samples
 * @property {number} weight
 */
/** @typedef {{events: Event[], notes: {message: string}[], runtimes: boolean, event: Event | undefined}} Facts */

/** @type {Entry[]} */
export let entries = [];
/** @type {{version: string, host: string, kernel: string, folder: string, viewer: api.Refusal | null}} */
export let server;
/** A store is read again only when this changes. */
let generation = Date.now();

export async function connect() {
  [server] = await Promise.all([api.get("info"), refresh()]);
}

export async function refresh() {
  const listed = await api.get("databases");
  if (JSON.stringify(listed) === JSON.stringify(entries)) return;
  entries = listed;
  state.notify();
}

export async function reload() {
  generation = Date.now();
  await refresh();
  state.notify();
}

/**
 * The parameters that select what the views show. They change when the data does.
 * @returns {state.Values}
 */
export function selection() {
  const names = [...state.all("db"), state.get("base")];
  const versions = names.map((name) => entries.find((entry) => entry.name === name)?.version);
  const filters = Object.keys(state.FILTERS).map((key) => [key, state.all(key)]);
  return {
    db: state.all("db"),
    generation,
    version: versions.join(""),
    event: state.get("event"),
    frames: state.get("frames"),
    ...Object.fromEntries(filters),
    where: [...state.all("where"), ...drill.conditions()],
  };
}

/** @type {{key: string, facts?: Promise<Facts>}} */
let known = { key: "" };

/** Of the selection. Its `event` is the chosen one, and there is none if nothing was sampled. */
export function facts() {
  const query = selection();
  const key = JSON.stringify(query);
  if (key !== known.key) {
    const chosen = (/** @type {Event[]} */ events) => events.find((event) => event.name === query.event) ?? events[0];
    known = { key, facts: api.get("profile", query).then((facts) => ({ ...facts, event: chosen(facts.events) })) };
  }
  return known.facts;
}
