// Drop-down menus.

import { button, h } from "../../export/html/dom.js";
import { rove } from "./widgets.js";

/**
 * An item either acts or leads to more items. `null` is a separator.
 * @typedef {{label: string, act?: () => void, items?: Item[], checked?: boolean, disabled?: boolean} | null} Item
 */

/**
 * @param {HTMLElement} opener
 * @param {Item[]} items
 * @param {HTMLElement} [outer] The menu that this one leads on from.
 */
function show(opener, items, outer) {
  const menu = h("div", { class: "menu", role: "menu", popover: "auto" });
  const entry = (/** @type {Item} */ item) => {
    if (!item) return h("hr");
    const choose = () => {
      if (item.items) return show(control, item.items, menu);
      (outer ?? menu).hidePopover();
      item.act();
    };
    const role = item.checked === undefined ? "menuitem" : "menuitemradio";
    const control = button(item.label, choose, {
      role,
      disabled: item.disabled,
      "aria-checked": item.checked,
      "aria-haspopup": item.items && "menu",
    });
    control.addEventListener("keydown", ({ key }) => key === "ArrowRight" && item.items && choose());
    return control;
  };
  menu.append(...items.map(entry));
  menu.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.key === "Tab" || (event.key === "ArrowLeft" && outer)) menu.hidePopover();
    else rove(event, "menuitem", ["ArrowUp", "ArrowDown"]);
  });
  menu.addEventListener("beforetoggle", () => menu.contains(document.activeElement) && opener.focus());
  menu.addEventListener("toggle", () => menu.matches(":popover-open") || menu.remove());
  (outer ?? document.body).append(menu);
  menu.showPopover();
  const { left, right, top, bottom } = opener.getBoundingClientRect();
  menu.style.left = `${Math.max(0, Math.min(outer ? right : left, innerWidth - menu.offsetWidth - 4))}px`;
  menu.style.top = `${Math.max(0, Math.min(outer ? top : bottom, innerHeight - menu.offsetHeight - 4))}px`;
  menu.querySelector(/** @type {"button"} */ ("button:enabled"))?.focus();
}

/**
 * @param {string} label
 * @param {() => Item[]} items
 * @param {string} [name] What a label that is only a symbol stands for.
 */
export function menuButton(label, items, name) {
  const opener = button(label, () => show(opener, items()), {
    class: "flat",
    "aria-haspopup": "menu",
    "aria-label": name,
    title: name,
  });
  return opener;
}
