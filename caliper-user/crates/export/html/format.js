// Numbers as the text report writes them.

/** @typedef {"ns" | "events" | "bytes"} Unit */

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en-US");
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/**
 * Only nothing is 0.0%, and only everything is 100.0%.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  if (part > 0 && share < 0.05) return "<0.1%";
  return part < whole && share >= 99.95 ? ">99.9%" : `${share.toFixed(1)}%`;
}

/**
 * A time or a size is in the unit that suits `largest`, so that a column lines up.
 * @param {Unit} unit
 * @param {number} amount
 * @param {number} [largest]
 */
export function weight(unit, amount, largest = amount) {
  if (unit === "events") return count(amount);
  if (unit === "bytes") {
    if (largest < 1e5) return `${count(Math.round(amount))} B`;
    if (largest < 1e7) return `${(amount / 1e3).toFixed(1)} kB`;
    return largest < 1e10 ? `${(amount / 1e6).toFixed(1)} MB` : `${(amount / 1e9).toFixed(2)} GB`;
  }
  if (largest < 1e6) return `${(amount / 1e3).toFixed(1)} us`;
  return largest < 1e10 ? `${(amount / 1e6).toFixed(1)} ms` : `${(amount / 1e9).toFixed(2)} s`;
}
