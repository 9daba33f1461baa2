import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    // Caliper embeds these in pages, where they show names that any user may have chosen.
    files: ["caliper-user/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names must stay text: use textContent.",
        })),
      ],
    },
  },
  { files: ["caliper-user/crates/export/src/flamegraph/script.js"], languageOptions: { sourceType: "script" } },
  // They run in Node, and hand some of their functions to the browser.
  { files: ["tests/**/*.{js,mjs}", "bench/**/*.mjs"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
