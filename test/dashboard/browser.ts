import { existsSync, mkdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished } from "vitest";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const folders = process.env.PATH?.split(delimiter) ?? [];
const executablePath =
  process.env.CHROMIUM ?? folders.flatMap((folder) => NAMES.map((name) => join(folder, name))).find(existsSync);

const TIMEOUT_MS = 60_000;

/** Like `expect.poll`, at a pace that leaves a busy browser time to work. */
export const eventually = (look) => expect.poll(look, { timeout: TIMEOUT_MS, interval: 100 });

/** Runs a suite that opens pages in one Chromium, or says why it was skipped. */
export function inChromium(title, suite) {
  const reason = executablePath ? "" : " (skipped: no chromium is on PATH, and CHROMIUM names none)";
  if (reason) console.warn(title + reason);
  describe.skipIf(reason)(title + reason, { timeout: 3 * TIMEOUT_MS }, () => {
    let browser: Awaited<ReturnType<typeof chromium.launch>>;
    beforeAll(async () => {
      // Playwright's own flags turn background networking off, and no name resolves, so all traffic is on loopback.
      const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
      browser = await chromium.launch({ executablePath, args });
    });
    afterAll(() => browser?.close());
    suite((url) => open(browser, url));
  });
}

/** The test fails if the page throws, or breaks its Content-Security-Policy. */
async function open(browser, url) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, ignoreHTTPSErrors: true });
  const page = await context.newPage();
  page.setDefaultTimeout(TIMEOUT_MS);
  const [faults, requests] = [[], []];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    const isFault = ["error", "warning"].includes(message.type()) && !/^Failed to load resource/.test(message.text());
    if (isFault) faults.push(message.text());
  });
  page.on("request", (request) => requests.push(request.url().split("#")[0]));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  // The layout starts from random places.
  await page.addInitScript(() => {
    let state = 1;
    Math.random = () => {
      state = (state * 48_271) % 2_147_483_647;
      return state / 2_147_483_647;
    };
  });
  await page.goto(url);

  /** The map is a canvas, so what is on it is asked of Cytoscape. Boxes are in the page's pixels. */
  const drawn = (selector) =>
    page.locator("#map").evaluate((map, selector) => {
      const { x, y } = map.getBoundingClientRect();
      return map._cyreg.cy.$(selector).map((element) => {
        const { x1, y1, x2, y2 } = element.renderedBoundingBox();
        const fontPx = element.numericStyle("font-size") * element.cy().zoom();
        return { ...element.data(), fontPx, left: x + x1, right: x + x2, top: y + y1, bottom: y + y2 };
      });
    }, selector);
  return {
    page,
    faults,
    requests,
    drawn,
    names: async (selector) => (await drawn(selector)).map(({ name }) => name).sort(),
    text: (id) => page.locator(`#${id}`).innerText(),
    /** Saves a picture if SCREENSHOTS names a folder. */
    async shoot(name) {
      const folder = process.env.SCREENSHOTS;
      if (!folder) return;
      mkdirSync(folder, { recursive: true });
      await page.screenshot({ path: join(folder, `${name}.png`) });
    },
  };
}
