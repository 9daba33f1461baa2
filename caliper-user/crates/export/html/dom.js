// Making elements. Strings only ever become text nodes, so a name cannot become markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | {[index: number]: Child, length: number}} Child A leaf, or arrays of them to any depth. */
/** @typedef {string | number | boolean | null | undefined | ((event: any) => unknown)} Property */

/**
 * Spells out the characters that are invisible, or that reorder the text around them.
 * @param {string} text
 */
export function sanitize(text) {
  return text.replace(/[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu, (character) =>
    character === "\n" || character === "\t" ? character : `\\u{${character.codePointAt(0).toString(16)}}`,
  );
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined) return [];
  return [child instanceof Node ? child : sanitize(String(child))];
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const node of nodes(children)) fragment.append(node);
  element.replaceChildren(fragment);
}

/**
 * A function is a listener (`onclick`), a key that starts with `--` a custom property of CSS, and
 * all else an attribute.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Property>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) element.style.setProperty(key, String(value));
    else if (key.startsWith("aria-") && typeof value === "boolean") element.setAttribute(key, String(value));
    else if (value === true) element.setAttribute(key, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(key, String(value));
  }
  fill(element, children);
  return element;
}

/**
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {Record<string, Property>} [properties]
 */
export function button(label, onclick, properties = {}) {
  return h("button", { type: "button", onclick, ...properties }, label);
}
