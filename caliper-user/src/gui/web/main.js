// Puts the page together.

import { button, fill, h } from "../../export/html/dom.js";
import { dock } from "./dock.js";
import { filterBar } from "./filter-bar.js";
import * as layout from "./layout.js";
import * as library from "./library.js";
import { menuButton } from "./menu.js";
import { statusBar } from "./meter.js";
import * as run from "./run.js";
import * as state from "./state.js";
import { VIEWS, instance } from "./views/index.js";
import { group, problem } from "./widgets.js";
import * as windows from "./windows.js";

const THEMES = { system: "System", light: "Light", dark: "Dark" };

function applyTheme(theme = state.recall("theme") ?? "system") {
  document.documentElement.dataset.theme = theme;
}

/** @returns {import("./menu.js").Item[]} */
function windowMenu() {
  const views = Object.entries(VIEWS).map(([id, { title }]) => ({
    label: title,
    act() {
      windows.dock(id);
      layout.show(id);
      document.getElementById(`tab-${id}`)?.focus();
    },
  }));
  const themes = Object.entries(THEMES).map(([theme, label]) => ({
    label,
    checked: document.documentElement.dataset.theme === theme,
    act() {
      state.remember("theme", theme);
      applyTheme(theme);
    },
  }));
  function reset() {
    windows.dock("all");
    layout.reset();
  }
  return [
    { label: "Show View", items: views },
    { label: "Reset View Locations", act: reset },
    null,
    { label: "Theme", items: themes },
  ];
}

/** The view that the URL names comes to the front. */
function followUrl() {
  let named = "";
  return () => named !== state.get("view") && layout.reveal((named = state.get("view")));
}

async function start() {
  await library.connect();
  const first = library.entries.find((entry) => entry.default);
  if (!state.fragment()) state.set({ db: first?.name, view: first ? "summary" : "collect" }, "replace");

  const own = Object.hasOwn(VIEWS, windows.own) ? windows.own : undefined;
  const brand = h("h1", {}, h("img", { src: "/gui/web/icon.svg", alt: "" }), own ? VIEWS[own].title : "Caliper");
  const control = own ? button("Move Back", () => window.close()) : menuButton("Window", windowMenu);
  const page = group("page", group("top", brand, control, filterBar()), own ? instance(own) : dock(), statusBar());
  fill(document.body, page.element);
  windows.join();
  if (!own) state.subscribe(followUrl());
  state.subscribe(page.update);
  state.subscribe(
    () => (document.title = [own && VIEWS[own].title, state.get("db"), "Caliper"].filter(Boolean).join(" · ")),
  );
  state.notify();
  run.watch();
}

applyTheme();
addEventListener("storage", () => applyTheme());
start().catch((error) => fill(document.body, problem(error)));
