// The boxes of a flame graph, as `export/flamegraph/slice.rs` gives them, and their colours.

import { counted, percent, weight } from "./format.js";

/**
 * @typedef {object} Name
 * @property {string} name
 * @property {string | null} module
 * @property {keyof typeof SHADES} kind
 * @property {string} key Stands for it in a URL.
 */
/**
 * @typedef {object} Slice
 * @property {Name[]} names
 * @property {[number, number, number, number, any][]} boxes
 * @property {number} zoomed
 * @property {number | null} matched
 */
/**
 * `detail` is its samples, or in a comparison its growth and its figures.
 * @typedef {Name & {depth: number, left: number, width: number, detail: any, parent: Box | undefined, children: Box[]}} Box
 */

/** Hue, saturation and lightness. Dark text can be read on each, and each stands out in both themes. */
const SHADES = {
  program: [24, 88, 70],
  library: [46, 78, 66],
  jit: [125, 40, 66],
  kernel: [208, 64, 72],
  python: [168, 50, 62],
  java: [4, 74, 75],
  javascript: [82, 54, 62],
  ruby: [335, 68, 77],
  php: [250, 64, 79],
  label: [220, 9, 76],
};
/** @type {[keyof typeof SHADES, string][]} A legend has those that its graph has. */
const LANGUAGES = [
  ["python", "Python"],
  ["java", "Java"],
  ["javascript", "JavaScript"],
  ["ruby", "Ruby"],
  ["php", "PHP"],
];
export const MATCH = "hsl(292 78% 72%)";

/** @param {number[]} shade */
const hsl = ([hue, saturation, lightness]) => `hsl(${hue} ${saturation}% ${lightness}%)`;

/** @param {number} growth From -1, for code that has gone, to 1, for new code. */
function growthColor(growth) {
  return hsl(growth ? [growth > 0 ? 4 : 212, 84, 86 - 24 * Math.sqrt(Math.abs(growth))] : SHADES.label);
}

/**
 * @typedef {object} Look
 * @property {(box: Box) => string} color
 * @property {(box: Box, whole: number) => string} figures
 * @property {(names: Name[]) => string[][]} legend Colours, and what they mean.
 */

/**
 * @param {{unit: import("./format.js").Unit, noun: string}} event
 * @returns {Look}
 */
export function sampledLook({ unit, noun }) {
  return {
    color({ kind, key }) {
      const [hue, saturation, lightness] = SHADES[kind];
      const seed = kind === "label" ? 0.5 : (parseInt(key, 16) % 101) / 100;
      return hsl([hue + 12 * (seed - 0.5), saturation, lightness + 10 * (seed - 0.5)]);
    },
    figures: ({ width, detail }, whole) =>
      `${percent(width, whole)}, ${weight(unit, width)}${unit === "events" ? " events" : ""}, ${counted(detail, noun)}`,
    legend: (names) => [
      [hsl(SHADES.program), "program"],
      [hsl(SHADES.library), "library"],
      [hsl(SHADES.jit), "JIT"],
      [hsl(SHADES.kernel), "kernel"],
      ...LANGUAGES.filter(([kind]) => names.some((name) => name.kind === kind)).map(([kind, title]) => [
        hsl(SHADES[kind]),
        title,
      ]),
    ],
  };
}

/** @type {Look} */
export const comparedLook = {
  color: ({ detail }) => growthColor(detail[0]),
  figures: ({ detail }) => detail[1],
  legend: () => [
    [growthColor(0.7), "more"],
    [growthColor(-0.7), "less"],
    [growthColor(0), "within noise"],
  ],
};

/**
 * @param {Slice} slice
 * @returns {Box[]} Depth first.
 */
export function unpack({ names, boxes }) {
  /** @type {Box[]} */
  const above = [];
  return boxes.map(([index, depth, left, width, detail]) => {
    const { name, module, kind, key } = names[index];
    /** @type {Box} */
    const box = { name, module, kind, key, depth, left, width, detail, parent: above[depth - 1], children: [] };
    box.parent?.children.push(box);
    above[depth] = box;
    return box;
  });
}

/**
 * The boxes from the root down to this one.
 * @param {Box} box
 */
export function lineage(box) {
  const boxes = [];
  for (let next = box; next; next = next.parent) boxes.push(next);
  return boxes.reverse();
}

/**
 * Visits `top` and what is below it, but not what is below a box for which `visit` returns false.
 * @param {Box} top
 * @param {(box: Box) => boolean} visit
 */
export function descend(top, visit) {
  for (const waiting = [top]; waiting.length > 0;) {
    const box = waiting.pop();
    if (visit(box)) waiting.push(...box.children);
  }
}

/**
 * @param {Box} box
 * @param {string} search In lower case.
 */
export function matches(box, search) {
  return search !== "" && box.depth > 0 && box.name.toLowerCase().includes(search);
}

/**
 * The matches under `top` that are under no other match, the widest first.
 * @param {Box} top
 * @param {string} search In lower case.
 */
export function outermostMatches(top, search) {
  /** @type {Box[]} */
  const found = [];
  descend(top, (box) => !matches(box, search) || !found.push(box));
  return found.sort((a, b) => b.width - a.width);
}
