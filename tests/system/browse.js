// Finds a slow step's cause in the dashboard of the installed orchestrator. run.sh starts it in
// the network of the booted system.
import { findTheCause, launchBrowser, openPage } from "../support/browser.js";

const browser = await launchBrowser();
try {
  // The whole list begins with the job that an earlier test has killed.
  const page = await openPage(browser, "http://127.0.0.1:7411/#/?state=ended");
  console.log(await findTheCause(page));
} finally {
  await browser.close();
}
