// A user at Debian's Chromium, which can reach nothing but loopback.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** Only there to end a test that hangs. */
const PATIENCE_MS = 60_000;

/** Fails if a page throws, shows an alert, breaks its security policy, or asks another server for anything. */
export async function browse(url, play, options = {}) {
  const args = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args });
  try {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
    const faults = [];
    context.setDefaultTimeout(PATIENCE_MS);
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
    context.on("console", (message) => /Content Security|Trusted/i.test(message.text()) && faults.push(message.text()));
    context.on(
      "request",
      (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()),
    );
    const page = await context.newPage();
    await page.goto(url);
    await play(page).catch(async (error) => {
      console.error(faults, await page.locator("body").innerText());
      throw error;
    });
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

export const named = (within, role, name) => within.getByRole(role, { name, exact: true });
export const press = (within, name) => named(within, "button", name).click();

/** Waits until no view is loading. */
export function settled(page) {
  return page.locator("[aria-busy]").first().waitFor({ state: "detached" });
}

/** Brings a view to the front, and returns it. */
export async function view(page, title) {
  await named(page, "tab", title).and(page.locator("[draggable]")).click();
  await settled(page);
  return named(page, "tabpanel", title);
}

/** Waits until `check` no longer throws. */
export async function eventually(check) {
  for (const end = Date.now() + PATIENCE_MS; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

/** Moves the mouse down the flame graph until it is over the frame `name`, and returns what is said of it. */
export async function pointAt(within, name, across = 0.5) {
  const canvas = within.locator("canvas");
  await canvas.waitFor();
  await canvas.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
  const { x, y, width, height } = await canvas.boundingBox();
  for (let down = 9; down < height; down += 19) {
    await canvas.page().mouse.move(x + across * width, y + down);
    const said = await within.locator(".flame-status span").allTextContents();
    if (said[0] === name) return said.join(" ");
  }
  assert.fail(`the flame graph has no ${name}`);
}

/** The samples of a database, as the command line exports them. */
export function samplesOf(database, ...filters) {
  const words = ["export", `.caliper_databases/${database}`, "--table", "samples", "--format", "json", "-o", "-"];
  return JSON.parse(execFileSync(process.env.CALIPER, [...words, ...filters], { maxBuffer: Infinity }));
}

/** The percentage of the samples' weight in those that pass. */
export function shareOf(samples, passes) {
  const weight = (rows) => rows.reduce((sum, row) => sum + row.weight, 0);
  return (100 * weight(samples.filter(passes))) / weight(samples);
}

export const under = (name) => (sample) => sample.stack.split(";").includes(name);

/** Asserts that the first percentage in `text` is `expected`, rounded to one decimal. */
export function assertShare(text, expected) {
  const found = Number(/([\d.]+)%/.exec(text)[1]);
  assert.ok(Math.abs(found - expected) <= 0.051, `${text} is not ${expected}%`);
}
