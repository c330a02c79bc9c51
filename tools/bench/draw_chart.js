// Prints, as JSON, the seconds from asking for a page until it has drawn all that the selectors
// name, in a new tab each time. Usage: node draw_chart.js ADDRESS REPEATS SELECTOR...
import { launchBrowser, openPage } from "../../tests/support/browser.js";

const [address, repeats, ...selectors] = process.argv.slice(2);
const browser = await launchBrowser();
const seconds = [];
try {
  while (seconds.length < repeats) {
    const page = await openPage(browser, "about:blank");
    // The browser is busy starting processes for the tab.
    await page.waitForTimeout(1500);
    // A canvas is drawn as it is made, and is on the screen by the second frame after that.
    await page.addInitScript((wanted) => {
      const note = () => (window.drawnMs ??= performance.now());
      new MutationObserver(() => {
        if (wanted.every((selector) => document.querySelector(selector)))
          requestAnimationFrame(() => requestAnimationFrame(note));
      }).observe(document, { childList: true, subtree: true });
    }, selectors);
    await page.goto(address);
    seconds.push((await (await page.waitForFunction(() => window.drawnMs)).jsonValue()) / 1000);
    await page.close();
  }
} finally {
  await browser.close();
}
console.log(JSON.stringify(seconds));
