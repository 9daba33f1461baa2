// Moving, closing and restoring views, and the themes.

import assert from "node:assert/strict";
import { browse, eventually, named, pointAt, press, view } from "./user.mjs";

await browse(process.env.URL, async (page) => {
  const pane = (side) => named(page, "region", `${side} pane`);
  const tabs = () =>
    page
      .locator("section.pane")
      .evaluateAll((all) =>
        all.map((group) => [...group.querySelectorAll("[draggable]")].map((tab) => tab.textContent)),
      );
  async function choose(opener, ...labels) {
    await opener.click();
    for (const label of labels) await page.getByRole("menu").getByText(label, { exact: true }).click();
  }
  const [windowMenu, paneMenu] = [
    named(page, "button", "Window"),
    (side) => named(pane(side), "button", "Move or close this view"),
  ];
  await view(page, "Summary");
  const initial = await tabs();

  await named(page, "tab", "Flame Graph").dragTo(pane("Bottom"));
  await named(pane("Bottom"), "tabpanel", "Flame Graph").locator("canvas").waitFor();
  await named(page, "tab", "Tables").hover();
  await page.mouse.down();
  await page.mouse.move(700, 300, { steps: 3 });
  await page.locator(".zone.right").hover();
  await page.locator(".zone.right").hover({ position: { x: 20, y: 20 } });
  await page.mouse.up();
  await named(pane("Right"), "tabpanel", "Tables").waitFor();
  await view(page, "Advice");
  await choose(paneMenu("Middle"), "Close Advice");
  const moved = await tabs();
  assert.ok(!moved.flat().includes("Advice"));
  await page.reload();
  await eventually(async () => assert.deepEqual(await tabs(), moved));
  await choose(windowMenu, "Show View", "Advice");
  await named(pane("Middle"), "tabpanel", "Advice").waitFor();

  // A view in its own window shares the state, and comes back.
  const float = async () =>
    (await Promise.all([page.waitForEvent("popup"), choose(paneMenu("Bottom"), "Move to New Window")]))[0];
  let own = await float();
  await named(page, "tab", "Flame Graph").waitFor({ state: "detached" });
  await pointAt(own, "thirty", 0.85);
  await own.mouse.down();
  await own.mouse.up();
  await (await view(page, "Source")).getByText("void thirty").waitFor();
  await Promise.all([
    own.waitForEvent("close"),
    named(own, "button", "Move Back").evaluate((button) => setTimeout(() => button.click())),
  ]);
  await named(pane("Bottom"), "tabpanel", "Flame Graph").waitFor();
  own = await float();
  await named(page, "tab", "Flame Graph").waitFor({ state: "detached" });
  await Promise.all([own.waitForEvent("close"), choose(windowMenu, "Reset View Locations")]);
  assert.deepEqual(await tabs(), initial);

  // The keyboard alone.
  await named(page, "tab", "Summary").press("ArrowRight");
  await named(pane("Middle"), "tabpanel", "Flame Graph").waitFor();
  for (const key of ["Tab", "Enter", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await named(pane("Right"), "tabpanel", "Flame Graph").waitFor();

  const brightness = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
  assert.ok((await brightness()) > 200);
  await choose(windowMenu, "Theme", "Dark");
  await page.reload();
  await press(page, "Refresh");
  assert.ok((await brightness()) < 60);
});
