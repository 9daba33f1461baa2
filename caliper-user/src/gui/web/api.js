// Requests to the server.

import { h } from "../../export/html/dom.js";
import * as state from "./state.js";

/** @typedef {{error: string, hint: string}} Refusal */

export class Failure extends Error {
  /** @param {Refusal} refusal */
  constructor({ error, hint }) {
    super(error);
    this.hint = hint;
  }
}

// The token leaves the address bar, so that a URL can be shown to others.
const token = state.get("token") || state.recall("token");
state.remember("token", token);
state.set({ token: null }, "replace");
// A restarted server's URL, pasted over this one, differs only in its fragment and loads nothing.
state.subscribe(() => state.get("token") && location.reload());

/**
 * @param {string} route
 * @param {state.Values} query
 * @param {unknown} body With one, it is a POST.
 * @param {AbortSignal} [signal]
 */
async function send(route, query, body, signal) {
  const response = await fetch(`/api/v1/${route}?${state.parameters(query)}`, {
    method: body === undefined ? "GET" : "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
    signal,
  }).catch(() => {
    throw new Failure({
      error: "the server does not answer",
      hint: "see that `caliper gui`, and any tunnel to it, still run",
    });
  });
  if (response.ok) return response;
  const text = await response.text();
  const isOurs = response.headers.get("content-type") === "application/json";
  throw new Failure(isOurs ? JSON.parse(text) : { error: text || response.statusText, hint: "" });
}

/**
 * @param {string} route
 * @param {state.Values} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(route, query = {}, signal) {
  return (await send(route, query, undefined, signal)).json();
}

/**
 * An integer that a number cannot hold stays text, in browsers that show a reviver its digits.
 * @param {string} route
 * @param {unknown} [body]
 * @param {state.Values} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function post(route, body = {}, query = {}, signal) {
  const text = await (await send(route, query, body, signal)).text();
  /** @type {(key: string, value: any, context?: {source: string}) => any} */
  const exact = (_, value, context) => (Math.abs(value) > Number.MAX_SAFE_INTEGER && context?.source) || value;
  return JSON.parse(text || "null", (key, value, ...rest) =>
    typeof value === "number" ? exact(key, value, ...rest) : value,
  );
}

/**
 * A link could not carry the token, so the file passes through the page.
 * @param {string} name
 * @param {string} route
 * @param {state.Values} query
 * @param {unknown} [body]
 */
export async function download(name, route, query, body) {
  const blob = await (await send(route, query, body)).blob().catch(() => {
    throw new Failure({ error: "the export broke off", hint: "`caliper export` says why, and has no limit on size" });
  });
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
