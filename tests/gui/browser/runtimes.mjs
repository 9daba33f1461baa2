// A Python program's flame graph, with its interpreter's frames folded and then shown.

import assert from "node:assert/strict";
import { assertShare, browse, eventually, named, pointAt, view } from "./user.mjs";

await browse(process.env.URL, async (page) => {
  const flame = await view(page, "Flame Graph");
  assertShare(await pointAt(flame, "Work.six"), 60);
  assert.equal((await flame.locator(".legend span").allTextContents()).at(-1), "Python");
  await assert.rejects(pointAt(flame, "PyNumber_Add"));
  await named(page, "combobox", "Frames").selectOption("all");
  await eventually(async () => assertShare(await pointAt(flame, "PyNumber_Add"), 60));
});
