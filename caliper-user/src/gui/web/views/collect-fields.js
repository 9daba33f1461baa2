// The controls of the Collect view.

import { fill, h } from "../../../export/html/dom.js";
import { processPicker } from "./process-picker.js";

/** @typedef {import("./collect-form.js").Field} Field */
/** @typedef {import("./collect-form.js").Choices} Choices */
/** @typedef {{element: HTMLElement, blame: (refusal: import("../api.js").Refusal | undefined) => void}} Row */

/**
 * @param {Field} field
 * @param {string} value
 * @param {(value: string) => void} change
 */
function control({ name, kind, placeholder, choices }, value, change) {
  const shared = { id: `field-${name}`, "aria-describedby": `help-${name}` };
  if (kind === "flag") {
    /** @type {HTMLInputElement} */
    const box = h("input", {
      ...shared,
      type: "checkbox",
      checked: Boolean(value),
      onchange: () => change(box.checked ? "yes" : ""),
    });
    return box;
  }
  const typed = { ...shared, placeholder, spellcheck: "false", autocomplete: "off" };
  const options = choices?.map((choice, index) => h("option", { value: index ? choice : "" }, choice));
  const input = options
    ? h("select", shared, options)
    : kind === "lines"
      ? h("textarea", { ...typed, rows: 1 })
      : h("input", { ...typed, type: "text" });
  input.value = value;
  input.addEventListener("input", () => change(input.value));
  return input;
}

/**
 * A list whose choice becomes another line of `input`.
 * @param {Field} field
 * @param {{value: string} & HTMLElement} input
 * @param {Choices} choices
 */
function suggestions({ suggest, label }, input, { events, cgroups }) {
  const known =
    suggest === "events"
      ? events.map(([name, meaning]) => [name, `${name}: ${meaning}`])
      : cgroups.map((path) => [path, path]);
  const options = [["", "Add…"], ...known].map(([value, text]) => h("option", { value }, text));
  function onchange() {
    input.value = `${input.value.trim()}\n${list.value}`.trim();
    input.dispatchEvent(new Event("input"));
    list.value = "";
  }
  const list = h("select", { class: "suggestions", "aria-label": `Add to ${label}`, onchange }, options);
  return list;
}

/**
 * @param {HTMLElement} label
 * @param {HTMLElement} input
 * @param {HTMLElement} help
 * @param {import("../../../export/html/dom.js").Child} [beside]
 * @param {import("../../../export/html/dom.js").Child} [below]
 * @returns {Row}
 */
function row(label, input, help, beside, below) {
  const usual = help.textContent;
  const element = h("div", { class: "field" }, label, h("div", { class: "inputs" }, input, beside), help, below);
  return {
    element,
    blame(refusal) {
      element.classList.toggle("invalid", Boolean(refusal));
      input.ariaInvalid = String(Boolean(refusal));
      fill(help, refusal ? [refusal.error, refusal.hint].filter(Boolean).join(": ") : usual);
    },
  };
}

/**
 * @param {Field} field
 * @param {string} value
 * @param {(value: string) => void} change
 * @param {Choices} choices
 */
export function fieldRow(field, value, change, choices) {
  const input = control(field, value, change);
  const where = field.name === "program" ? ` It starts in ${choices.directory}.` : "";
  return row(
    h("label", { for: input.id }, field.label),
    input,
    h("p", { class: "help", id: `help-${field.name}` }, field.help + where),
    field.suggest && suggestions(field, input, choices),
    field.name === "pids" && processPicker(/** @type {HTMLInputElement} */ (input)),
  );
}

/**
 * @param {string} label
 * @param {{value: string, text: import("../../../export/html/dom.js").Child, disabled?: boolean, title?: string}[]} options
 * @param {string} chosen
 * @param {(value: string) => void} change
 */
export function radioRow(label, options, chosen, change) {
  const radios = options.map(({ value, text, disabled, title }) =>
    h(
      "label",
      { class: disabled && "faint", title },
      h("input", { type: "radio", name: label, checked: value === chosen, disabled, onchange: () => change(value) }),
      text,
    ),
  );
  const list = h(
    "div",
    { class: options.length > 3 ? "radios many" : "radios", role: "radiogroup", "aria-label": label },
    radios,
  );
  return row(h("label", {}, label), list, h("p", { class: "help" }));
}
