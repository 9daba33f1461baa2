// node bench/gui.mjs CALIPER DATABASE: times the GUI's flame graph in Chromium.
//
// Opening is from the request for the page until the graph is drawn, with a new server each time.
// A zoom is from the click until the frame after the server's finer graph is drawn.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { browse } from "../tests/gui/browser/user.mjs";

const [caliper, database] = process.argv.slice(2);
const ROUNDS = 5;
/** Places to click, across the graph and down its rows. */
const CLICKS = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9].flatMap((across) => [1, 2].map((row) => [across, row]));

/** Runs in the page: the time at which the graph has been drawn. */
async function drawn() {
  const frame = () => new Promise((resolve) => requestAnimationFrame(resolve));
  const view = () => document.querySelector("[aria-label='Flame Graph']");
  while (!view()?.querySelector("canvas") || view().querySelector("[aria-busy]")) await frame();
  await frame();
  return performance.now();
}

const [openings, zooms] = [[], []];
for (let round = 0; round < ROUNDS; round++) {
  const server = spawn(caliper, ["gui", "--no-open", "--read-only", database], { stdio: ["ignore", "pipe", "ignore"] });
  const url = String(await once(server.stdout, "data")).trim();
  const measure = async (page) => {
    openings.push(await page.evaluate(drawn));
    await page.evaluate(() => addEventListener("click", (event) => (window.clicked = event.timeStamp), true));
    await page.evaluate(`addEventListener("click", () => (window.done = (${drawn})()))`);
    const { x, y, width } = await page.locator("canvas").boundingBox();
    for (const [across, row] of CLICKS) {
      await page.mouse.click(x + across * width, y + 19 * row + 9);
      const time = await page.evaluate(async () => (await window.done) - window.clicked);
      // A click beside every frame zooms nowhere.
      if (!page.url().includes("zoom=")) continue;
      zooms.push(time);
      await page.getByRole("button", { name: "Reset zoom" }).click();
      zooms.push(await page.evaluate(async () => (await window.done) - window.clicked));
    }
  };
  const view = new URLSearchParams({ db: database, view: "flame" });
  await browse(`${url}&${view}`, measure, { viewport: { width: 1920, height: 1080 } }).finally(() => server.kill());
}

for (const [name, times, limit] of [
  ["open", openings, 2000],
  ["zoom", zooms, 100],
]) {
  times.sort((a, b) => a - b);
  const [least, median, most] = [times[0], times[times.length >> 1], times.at(-1)].map(Math.round);
  console.log(`${name}: ${median} ms (median of ${times.length}; ${least} to ${most})`);
  if (!(median < limit)) process.exitCode = 1;
}
