// The list of runs, and a server that hangs, in Chromium.
import assert from "node:assert/strict";
import { after, afterEach, before, describe, it } from "node:test";
import { card, launchBrowser, openPage, screenshot } from "../support/browser.js";
import { checkout, CLI, eventually, python, Stack } from "../support/stack.js";

const LONG_JOB = "pretrain-" + "a-very-long-experiment-name-".repeat(6);

describe("the list of runs", () => {
  const stack = new Stack();
  let browser, page, live;
  const open = async (hash) => (page = await openPage(browser, `${stack.url}/#/${hash}`));
  const rows = () => card(page, "Runs").locator("tbody tr");
  const states = () => rows().locator("td:first-child .tag").allInnerTexts();
  const shows = (expected) => eventually(async () => (await states()).join() === expected.join());
  const run = (options, ...command) =>
    stack.start([CLI, "run", "-q", "--socket", stack.path("socket"), ...options, "--", ...command])
      .status;

  before(async () => {
    await stack.startOrchestrator();
    await stack.startDaemon();
    const waits = "import threading\ndef save(): threading.Event().wait()\nsave()";
    await stack.attach(["/usr/bin/python3", "-c", waits], ["--job", LONG_JOB, "--rank", "13"]);
    await run(["--job", "etl"], "sh", "-c", "kill -9 $$");
    await run(["--job", "etl"], "sh", "-c", "exit 3", "<b>Bold</b>");
    live = await stack.attach(python("python_steps.py", 100_000));
    for (let i = 0; i < 56; i += 2)
      await Promise.all([i, i + 1].map((shard) => run([], "true", `shard-${shard}`)));
    await eventually(async () => (await stack.get("runs?state=stuck")).runs.length === 1);
    browser = await launchBrowser();
  });
  afterEach(async () => {
    await page.close();
    assert.deepEqual(page.faults, []);
  });
  after(async () => {
    await browser?.close();
    stack.orchestrator.child.kill("SIGCONT");
    await stack.stop();
  });

  it("has the stuck run first among 60, with its rank in view, and then those that ended badly", async () => {
    await open("");
    await page.getByText("1 to 25 of 60").waitFor();
    assert.deepEqual((await states()).slice(0, 5), [
      "Stuck",
      "Failed",
      "Killed",
      "Live",
      "Finished",
    ]);
    assert.match(await rows().nth(1).innerText(), /exit status 3/);
    assert.match(await rows().nth(2).innerText(), /by signal 9/);
    const rank = await rows()
      .first()
      .getByText("rank 13", { exact: true })
      .evaluate((text) => {
        const range = document.createRange();
        range.selectNodeContents(text);
        return [
          range.getBoundingClientRect().right,
          text.closest("td").getBoundingClientRect().right,
        ];
      });
    assert.ok(rank[0] <= rank[1], String(rank));
    await screenshot(page, "attention");
    const tile = card(page, "Jobs").getByRole("link", { name: /^etl/ });
    assert.match(await tile.innerText(), /Failed.*Attempt 2/s);
    await tile.click();
    await page.locator(".heading .tag").getByText("Failed").waitFor();
    await page.getByRole("combobox", { name: "Attempt" }).selectOption("1");
    await page.locator(".heading .tag").getByText("Killed").waitFor();
  });

  it("is searched and filtered, and its address keeps that", async () => {
    await open("");
    const only = async (label, value, expected) => {
      const field = page.getByRole("search").getByLabel(new RegExp(`^${label}`));
      await (["State", "Finding"].includes(label) ? field.selectOption(value) : field.fill(value));
      await shows(expected);
      await page.reload();
      await shows(expected);
      await page.getByRole("link", { name: "Clear" }).click();
      await page.getByText("1 to 25 of 60").waitFor();
    };
    await only("Search", "GPU-7 shard-41", ["Finished"]);
    await only("Job", "etl", ["Failed", "Killed"]);
    await only("Command", "<b>bold", ["Failed"]);
    await only("State", "Killed", ["Killed"]);
    await only("Finding", "Stuck", ["Stuck"]);
    await page.getByRole("search").getByLabel("Node").fill("gpu-8");
    await page.getByText("No run matches.").waitFor();
  });

  it("keeps its ages up while nothing else changes", async () => {
    await open("?job=etl");
    await page.clock.install();
    await page.reload();
    await shows(["Failed", "Killed"]);
    await page.clock.fastForward("03:00:00");
    await rows().first().getByText("3 h ago").waitFor();
  });

  it("has one banner while the server hangs, calls nothing live, and is soon back", async () => {
    await open("?state=live");
    await shows(["Live"]);
    const runPage = await openPage(browser, `${stack.url}/#/runs/${live.id}`);
    await runPage.getByRole("img", { name: /Times of steps/ }).waitFor();
    stack.orchestrator.child.kill("SIGSTOP");
    for (const one of [page, runPage]) {
      await one
        .getByRole("alert")
        .getByText(/does not answer.*What you see is from/)
        .waitFor();
      await one.getByText("Unknown", { exact: true }).waitFor();
    }
    // By now every request of the page has missed its deadline, and would wait long for its next turn.
    await runPage.waitForTimeout(12_000);
    assert.equal(await runPage.getByRole("alert").count(), 1);
    await runPage.screenshot({ path: checkout("out/screenshots/outage.png") });
    await live.job.stop("SIGKILL");
    stack.orchestrator.child.kill("SIGCONT");
    await runPage.locator(".heading").getByText("Killed").waitFor();
    await runPage.getByRole("alert").waitFor({ state: "detached" });
    await page.getByText("No run matches.").waitFor();
    await runPage.close();
  });
});
