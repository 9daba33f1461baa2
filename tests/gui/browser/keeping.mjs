// `pair` has two processes of `split`. One is drilled into, and the database is renamed and deleted.

import assert from "node:assert/strict";
import { assertShare, browse, eventually, named, press, samplesOf, settled, shareOf, view } from "./user.mjs";

const PAIR = samplesOf("pair");

await browse(process.env.URL, async (page) => {
  const tables = await view(page, "Tables");
  await press(tables, "Processes");
  await settled(page);
  const second = tables.locator("tbody tr").nth(1);
  const pid = Number(await second.locator("td").last().innerText());
  // Until its exec, the PID is a process of `sh`, which may have a sample too.
  const own = PAIR.filter((row) => row.pid === pid && row.process === "split");
  await second.getByRole("button").click();
  await named(page, "button", "Remove In split").waitFor();
  await press(tables, "Functions");
  await press(tables, "work");

  const calls = await view(page, "Callers and Callees");
  const fromSixty = shareOf(own, (row) => row.stack.includes(";sixty;work"));
  const row = calls.getByRole("row", { name: "sixty" });
  await eventually(async () => assertShare(await row.innerText(), fromSixty));
  const source = await view(page, "Source");
  const base = await source.getByText("Shares are of this function").textContent();
  assertShare(
    base,
    shareOf(own, (row) => row.function === "work"),
  );

  await press(page, "Rename…");
  await named(page, "textbox", "New name").fill("kept");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: /^kept/ }).waitFor();
  await press(page, "Delete…");
  await press(page, "Cancel");
  assert.ok(samplesOf("kept").length > 0);
  await press(page, "Delete…");
  await press(page, "Delete");
  await page.getByText("There are no databases yet.").waitFor();
});
