// The views of `split` (60%, 30%, 10%), and of `after` against `before`, in which only `second` grew.

import assert from "node:assert/strict";
import { assertShare, browse, eventually, named, pointAt, press, settled, view } from "./user.mjs";

const [THIRTY, SECOND, DIFF] = ["THIRTY", "SECOND", "DIFF"].map((name) => JSON.parse(process.env[name]));
const ROUNDING = 0.06;

await browse(process.env.URL, async (page) => {
  const tables = await view(page, "Tables");
  const first = tables.locator("tbody tr").first();
  await press(tables, "Cgroups");
  for (const [level, name] of [
    ["Cgroups", /^\//],
    ["Processes", /^split$/],
    ["Threads", /^split$/],
    ["Modules", /^split$/],
    ["Functions", /^work$/],
    ["Statements", /split\.c$/],
  ]) {
    await settled(page);
    assert.equal(await named(tables, "button", level).getAttribute("aria-pressed"), "true");
    assert.match(await first.getByRole("button").textContent(), name);
    assertShare(await first.locator("td").first().innerText(), 100, 25);
    await first.getByRole("button").click();
  }
  await named(tables, "columnheader", "Instruction").waitFor();
  assert.match(await first.innerText(), /0x[0-9a-f]+.*work/s);
  await press(tables, "Functions");
  await press(tables, "Function");
  await settled(page);
  const names = await tables.locator("tbody button").allTextContents();
  assert.deepEqual(names, names.toSorted());
  assert.ok(names.includes("sixty") && !names.includes("__libc_start_main"), "only those of the module are left");

  const calls = await view(page, "Callers and Callees");
  assertShare(await calls.getByRole("row", { name: "thirty" }).innerText(), THIRTY, 2);
  await press(calls, "thirty");
  await named(calls, "button", "main").waitFor();

  const flame = await view(page, "Flame Graph");
  await named(flame, "searchbox", "Search functions").fill("thirty");
  await eventually(async () => assertShare(await flame.getByText("matched").textContent(), THIRTY, ROUNDING));
  await page.keyboard.press("Enter");
  await flame.getByText("100.0% matched").waitFor();
  await page.reload();
  await flame.getByText("100.0% matched").waitFor();
  await flame.getByRole("application").press("ArrowDown");
  assert.match(await flame.locator(".flame-status").innerText(), /^work/);
  await page.goBack();
  await eventually(async () => assertShare(await flame.getByText("matched").textContent(), THIRTY, ROUNDING));
  await press(flame, "Inverted");
  await settled(page);
  await flame.getByRole("application").press("ArrowDown");
  assert.match(await flame.locator(".flame-status").innerText(), /^work/);
  await press(flame, "Top down");

  const sql = await view(page, "SQL");
  await named(sql, "textbox", "SQL").fill("SELECT 9007199254740993 AS exact, process FROM processes");
  await page.keyboard.press("Control+Enter");
  await named(sql, "row", "9007199254740993 split").waitFor();
  await named(sql, "textbox", "SQL").fill("SELECT nothing FROM samples");
  await press(sql, "Run");
  await sql.getByRole("alert").getByText("nothing").first().waitFor();

  const exports = await view(page, "Export");
  await named(exports, "combobox", "Table").selectOption("functions");
  const [download] = await Promise.all([page.waitForEvent("download"), press(exports, "CSV")]);
  await download.saveAs(download.suggestedFilename());

  // `first` runs before `second`, so the end of the run has only that.
  await page.getByRole("button", { name: /^after/ }).click();
  await view(page, "Flame Graph");
  assertShare(await pointAt(flame, "second", 0.8), SECOND, ROUNDING);
  const timeline = await view(page, "Timeline");
  const { x, y, width } = await timeline.getByRole("application").boundingBox();
  await page.mouse.move(x + 0.85 * width, y + 10);
  await page.mouse.down();
  await page.mouse.move(x + width + 5, y + 10);
  await page.mouse.up();
  await settled(page);
  assertShare(await pointAt(flame, "second"), 100, 25);
  await page.getByRole("button", { name: /^Remove Since/ }).click();

  const diff = await view(page, "Diff");
  await named(diff, "combobox", "Base").selectOption("before");
  assertShare(await diff.locator(".verdict").textContent(), DIFF.total.change_percent, ROUNDING);
  await diff.getByRole("row", { name: "second" }).first().waitFor();
  await press(diff, "Flame graph");
  const { total } = DIFF.functions.find((it) => it.function === "second");
  assertShare(await pointAt(diff, "second", 0.8), total.change_percent, ROUNDING);
});
