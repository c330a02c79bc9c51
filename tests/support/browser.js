import { existsSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { checkout } from "./stack.js";

export function findChromium() {
  const executablePath =
    process.env.STEPSCOPE_TEST_CHROMIUM ??
    process.env.PATH.split(":")
      .map((folder) => join(folder, "chromium"))
      .find(existsSync);
  if (!executablePath)
    throw new Error("there is no chromium in PATH; install it, or set STEPSCOPE_TEST_CHROMIUM");
  return executablePath;
}

export function launchBrowser(executablePath = findChromium()) {
  return chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
    ],
  });
}

/** A page at an address. `page.faults` gathers its exceptions, and all that it asks of other hosts. */
export async function openPage(browser, address, options = {}) {
  const page = await browser.newPage({
    viewport: { width: 1360, height: 900 },
    locale: "en-US",
    ...options,
  });
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content Security Policy/.test(message.text()) && page.faults.push(message.text()),
  );
  page.on(
    "request",
    (request) =>
      /^https?:(?!\/\/127\.0\.0\.1)/.test(request.url()) && page.faults.push(request.url()),
  );
  await page.goto(address);
  return page;
}

export const card = (page, name) => page.getByRole("region", { name, exact: true });

/** A function's first span in a timeline. On a busy host it has more, for its run-queue time. */
export const spanOf = (page, name) => card(page, "Threads").getByText(name).first();

/** Leaves a picture in out/screenshots, once nothing is loading. */
export async function screenshot(page, name) {
  await page.waitForFunction(() => !document.querySelector(".loading, [aria-busy=true]"));
  await page.waitForTimeout(150);
  await page.screenshot({ path: checkout(`out/screenshots/${name}.png`), fullPage: true });
}

/** The way from the front page to why a step of python_steps.py is slow. Returns the cause's row. */
export async function findTheCause(page) {
  await page
    .getByRole("link", { name: /python_steps\.py/ })
    .first()
    .click();
  await card(page, "Findings")
    .getByRole("listitem")
    .filter({ hasText: "save_checkpoint" })
    .getByRole("link")
    .first()
    .click();
  return page
    .getByRole("table", { name: "Difference by function" })
    .getByRole("row")
    .filter({ hasText: "save_checkpoint" })
    .innerText();
}
