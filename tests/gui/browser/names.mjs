// A function, a thread, a program, a label and a database, all named with an `img` element.

import assert from "node:assert/strict";
import { browse, named, pointAt, press, settled, view } from "./user.mjs";

const { URL, PAGE, FUNCTION, THREAD } = process.env;

async function assertText(within, text) {
  await within.getByText(text).first().waitFor();
  assert.equal(await within.page().locator("img[src=x], main b").count(), 0);
}

await browse(URL, async (page) => {
  const summary = await view(page, "Summary");
  await press(summary, "Whole report");
  await assertText(summary, FUNCTION);
  await assertText(await view(page, "Databases"), "<img src=x>");
  await assertText(await view(page, "Timeline"), THREAD);
  const flame = await view(page, "Flame Graph");
  await pointAt(flame, FUNCTION);
  await assertText(flame, FUNCTION);

  const tables = await view(page, "Tables");
  await press(tables, "Threads");
  await press(tables, THREAD);
  await press(tables, "Functions");
  await press(tables, FUNCTION);
  await assertText(tables, FUNCTION);
  await assertText(await view(page, "Callers and Callees"), FUNCTION);
  const source = await view(page, "Source");
  await press(source, "Disassembly");
  await assertText(source.getByRole("heading"), FUNCTION);

  const sql = await view(page, "SQL");
  await press(sql, "Run");
  await assertText(sql, FUNCTION);
  await named(page, "textbox", "Value of the filter").fill("<img src=x>");
  await press(page, "Filter");
  await settled(page);
  await assertText(page.locator(".filters"), "<img src=x> matches no process");
});

await browse(
  PAGE,
  async (page) => {
    const whole = page.getByRole("main");
    await assertText(whole.getByRole("cell"), FUNCTION);
    await whole.locator("canvas").scrollIntoViewIfNeeded();
    await pointAt(whole, FUNCTION);
    await named(whole, "searchbox", "Search functions").fill("onerror");
    await whole.getByText(/(9\d\.\d|100\.0)% matched/).waitFor();
  },
  { offline: true },
);
