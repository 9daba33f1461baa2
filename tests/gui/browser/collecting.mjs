// From an empty Collect view to the hot line of `split.c`, and then from attach to Stop.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import {
  assertShare,
  browse,
  eventually,
  named,
  pointAt,
  press,
  samplesOf,
  settled,
  shareOf,
  under,
  view,
} from "./user.mjs";

const { URL, PROGRAM, LINE, PID } = process.env;

async function isRed(locator) {
  const [red, green, blue] = (await locator.evaluate((element) => getComputedStyle(element).color))
    .match(/\d+/g)
    .map(Number);
  return red > 2 * green && red > 2 * blue;
}

await browse(URL, async (page) => {
  const form = named(page, "tabpanel", "Collect");
  const [start, meter] = [named(form, "button", "Start"), named(page, "group", "Run")];
  const tab = (title) => form.getByRole("tab", { name: title });
  const field = (label) => named(form, "textbox", label);
  const label = (text) => form.locator(".field > label").getByText(text, { exact: true });
  const current = () => form.getByRole("tab", { selected: true }).textContent();
  const reddened = async (...parts) =>
    eventually(async () =>
      assert.deepEqual(
        await Promise.all(parts.map(isRed)),
        parts.map(() => true),
      ),
    );

  await reddened(label("Program"), tab("Target"));
  assert.ok(await start.isDisabled());
  assert.ok(!page.url().includes("token"));
  await field("Program").fill("no-such-program");
  await form.locator(".help", { hasText: "no-such-program" }).waitFor();
  // The run goes on until the test lets it end.
  await field("Program").fill(`sh -c 'echo begun; ${PROGRAM} 1000; while [ ! -e go ]; do sleep 0.1; done'`);
  await eventually(async () => assert.ok((await start.isEnabled()) && !(await isRed(tab("Target")))));

  await press(form, "Next");
  await form.getByRole("radio", { name: /^ecount/ }).check();
  assert.ok(await tab("Sampling").isDisabled());
  await press(form, "Next");
  assert.equal(await current(), "Processes");
  await press(form, "Previous");
  await form.getByRole("radio", { name: /^scgprof/ }).check();
  await press(form, "Next");
  await field("Sampling spec").fill("often");
  await reddened(label("Sampling spec"), tab("Sampling"));
  await tab("Output").click();
  assert.ok((await start.isDisabled()) && (await isRed(tab("Sampling"))));
  await tab("Sampling").click();
  await field("Sampling spec").fill("1ms");
  await tab("Processes").click();
  await field("Processes").fill("split");
  await form.getByText("caliper scgprof --process split --sampling-spec 1ms -- sh -c").waitFor();
  await start.click();

  await meter.getByText("Measuring").waitFor();
  const { x, y, width, height } = await meter.getByRole("timer").boundingBox();
  assert.ok(x + width > 1250 && y + height > 780, "the meter is in the lower right corner");
  await meter.getByRole("timer").filter({ hasNotText: "00:00" }).waitFor();
  await page.reload();
  await meter.getByText("Measuring").waitFor();
  await named(page, "tabpanel", "Output")
    .getByText(/^begun$/m)
    .waitFor();
  assert.equal(await field("Processes").inputValue(), "split");
  assert.ok(await start.isDisabled());
  writeFileSync("go", "");
  await press(meter, "Open");
  await named(page, "tabpanel", "Summary").getByText("Hottest", { exact: true }).waitFor();

  const tree = await view(page, "Process Tree");
  const indent = (name) =>
    tree
      .getByRole("cell", { name })
      .first()
      .evaluate((cell) => parseFloat(getComputedStyle(cell).paddingLeft));
  assert.ok((await indent(/^split/)) > (await indent(/^sh/)), "a child is indented under its parent");

  const flame = await view(page, "Flame Graph");
  const samples = samplesOf("scgprof");
  assertShare(await pointAt(flame, "sixty", 0.3), shareOf(samples, under("sixty")));
  await pointAt(flame, "work", 0.3);
  await page.mouse.down();
  await page.mouse.up();
  await press(flame, "Source");
  await settled(page);
  const cells = await named(page, "tabpanel", "Source").locator(".hottest td").allTextContents();
  assertShare(cells[1], 100);
  const base = await named(page, "tabpanel", "Source").getByText("Shares are of this function").textContent();
  assertShare(base.split("Self")[1], shareOf(samples, under("work")));
  assert.equal(cells[2], LINE);
  assert.match(cells[3], /void work\(double ms\)/);

  await view(page, "Collect");
  await tab("Processes").click();
  await field("Processes").fill("");
  await tab("Target").click();
  await named(form, "radio", "Attach to processes").check();
  await reddened(label("PIDs"));
  await named(form, "searchbox", "Find a process").fill(PID);
  await named(form, "checkbox", `sh ${PID}`).click();
  await tab("Output").click();
  await field("Database").fill("attached");
  await form.getByText(`attached --attach ${PID}`).waitFor();
  await start.click();
  await meter.getByText("Measuring").waitFor();
  await press(meter, "Stop");
  await meter.getByText("Saved attached").waitFor();
  await named(page, "tabpanel", "Summary").getByText(PID).first().waitFor();
});
