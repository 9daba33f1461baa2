// What is being looked at. It lives in the URL's fragment, so Back, a reload and a bookmark all work.

/** @typedef {Record<string, string | number | string[] | null | undefined>} Values */

/** The parameters that narrow every view, with their labels and an example of each. */
export const FILTERS = {
  process: ["Process", "cc1:ld"],
  "thread-include": ["Thread", "worker-*"],
  since: ["Since", "+5s, 2h or 14:30"],
  until: ["Until", "+20s"],
  where: ["Where", "stack LIKE '%malloc%'"],
  cgroup: ["Cgroup", "/system.slice"],
  "exclude-cgroup": ["Not cgroup", "/user.slice"],
  unit: ["Unit", "nginx"],
  container: ["Container", "4f2a9c1e"],
  pod: ["Pod", "shop/web-1"],
  host: ["Host", "web-*"],
  "module-include": ["Detail module", "libc.so*"],
  "module-exclude": ["Fold module", "libc.so*"],
};

/** @type {Set<() => void>} */
const listeners = new Set();
let current = new URLSearchParams(location.hash.slice(1));

/** @param {() => void} listener Is called whenever the state, the databases or the run changes. */
export function subscribe(listener) {
  listeners.add(listener);
}

export function notify() {
  for (const listener of listeners) listener();
}

/** @param {string} key */
export function get(key) {
  return current.get(key) ?? "";
}

/** @param {string} key */
export function all(key) {
  return current.getAll(key);
}

/**
 * An empty value takes its key away.
 * @param {Values} values
 * @param {URLSearchParams} [base]
 */
export function parameters(values, base) {
  const result = new URLSearchParams(base);
  for (const [key, value] of Object.entries(values)) {
    result.delete(key);
    for (const one of [value].flat()) if ((one ?? "") !== "") result.append(key, String(one));
  }
  return result;
}

/**
 * @param {Values} values
 * @param {"push" | "replace"} [entry] Whether Back undoes it.
 */
export function set(values, entry = "push") {
  adopt(String(parameters(values, current)), entry);
}

/**
 * @param {string} fragment
 * @param {"push" | "replace"} entry
 */
export function adopt(fragment, entry) {
  if (fragment === String(current)) return;
  current = new URLSearchParams(fragment);
  history[entry === "push" ? "pushState" : "replaceState"](null, "", `#${fragment}`);
  notify();
}

export function fragment() {
  return String(current);
}

/**
 * Starts afresh with these databases: what narrowed the last ones may mean nothing in them.
 * @param {string[]} db
 * @param {string} view
 */
export function open(db, view) {
  adopt(String(parameters({ db, view, sql: get("sql") })), "push");
}

/**
 * What the browser keeps for this address. Storage that is off or damaged holds nothing.
 * @param {string} key
 */
export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(key)) ?? undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {string} key
 * @param {unknown} value
 */
export function remember(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
  } catch {
    // It then lasts until the page is closed.
  }
}

addEventListener("popstate", () => {
  current = new URLSearchParams(location.hash.slice(1));
  notify();
});
