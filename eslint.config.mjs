import js from "@eslint/js";
import globals from "globals";

export default [
  {
    // Caliper embeds these in pages, where they show names that any user may have chosen.
    files: ["caliper-user/src/**/*.js"],
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      ...js.configs.recommended.rules,
      eqeqeq: "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names must stay text: use textContent.",
        })),
      ],
    },
  },
];
