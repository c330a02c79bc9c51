// Exported pages, opened as files in a Chromium that is offline.
import assert from "node:assert/strict";
import { after, afterEach, before, describe, it } from "node:test";
import { card, launchBrowser, openPage, screenshot } from "../support/browser.js";
import { CLI, python, Stack } from "../support/stack.js";

describe("an exported file", () => {
  const stack = new Stack();
  const markup = "</script><img src=x onerror=fail()>";
  let browser, page;
  const open = async (format) => {
    const file = stack.path(`run.${format}`);
    await stack
      .start([CLI, "export", stack.path("run.steps"), "--format", format, "-o", file])
      .output();
    page = await openPage(browser, `file://${file}`, { offline: true });
  };

  before(async () => {
    await stack
      .start([
        CLI,
        "run",
        "-q",
        "-o",
        stack.path("run.steps"),
        "--",
        ...python("python_steps.py", 100, markup),
      ])
      .output();
    browser = await launchBrowser();
  });
  afterEach(async () => {
    await page.close();
    assert.deepEqual(page.faults, []);
  });
  after(async () => {
    await browser?.close();
    await stack.stop();
  });

  it("has the findings, the step chart and the flame graph as HTML", async () => {
    await open("html");
    await page.getByRole("img", { name: /^Times of steps 0 to \d+$/ }).waitFor();
    await page.locator('.flame g[name="load_batch"]').first().waitFor();
    await screenshot(page, "export");
    await card(page, "Findings")
      .getByRole("listitem")
      .filter({ hasText: /Every 10th step.*save_checkpoint/ })
      .getByRole("link")
      .first()
      .click();
    await page
      .getByRole("region", { name: /^Step \d+$/ })
      .getByText("save_checkpoint")
      .first()
      .waitFor();
    assert.equal(await page.locator("img").count(), 0);
  });

  it("zooms as SVG", async () => {
    await open("svg");
    const frame = page
      .locator("svg svg")
      .filter({ has: page.locator("title", { hasText: /^load_batch/ }) })
      .first();
    const whole = await frame.boundingBox();
    // It takes 8 of a mean step's 32 ms, and less beside time in the run queue.
    assert.ok(whole.width > 0.05 * 1360 && whole.width < 0.4 * 1360, String(whole.width));
    await frame.click();
    assert.ok((await frame.boundingBox()).width > 0.95 * 1360);
    assert.equal(await page.locator("img").count(), 0);
  });
});
