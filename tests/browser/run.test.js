// One run's page, in Chromium, on real jobs.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, afterEach, before, describe, it } from "node:test";
import {
  card,
  findTheCause,
  launchBrowser,
  openPage,
  screenshot,
  spanOf,
} from "../support/browser.js";
import { checkout, CLI, eventually, python, Stack } from "../support/stack.js";

describe("a run's page", () => {
  const stack = new Stack();
  let browser, page, run;
  const open = async (hash, options) =>
    (page = await openPage(browser, `${stack.url}/#/${hash}`, options));
  const shows = (text) => page.getByText(text).first().waitFor();
  // page.url() can lag behind a key that has changed the address.
  const parameter = async (name) =>
    new URLSearchParams((await page.evaluate(() => location.hash)).split("?")[1]).get(name);
  const chartOf = (first, last) =>
    page.getByRole("img", { name: `Times of steps ${first} to ${last}`, exact: true });
  const frame = (name) => page.locator(`.flame g[name="${name}"] rect`).first();
  const pointAt = async (index, steps) => {
    const box = await page.locator(".u-over").boundingBox();
    return [box.x + (box.width * (index + 0.5)) / steps, box.y + box.height / 2];
  };

  before(async () => {
    await stack.startOrchestrator();
    await stack.startDaemon();
    run = await stack.record(
      "run.steps",
      ["--step", "train_step", "--max-overhead", "100%", "--hz", 999],
      python("python_steps.py", 100),
    );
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

  it("leads from the front page to the cause of a slow step in two clicks", async () => {
    await open("");
    const cause = await findTheCause(page);
    const step = run.steps[await parameter("step")];
    assert.equal(step.index % 10, 9);
    const slept = step.functions.find(({ name }) => name === "save_checkpoint").wallNs / 1e6;
    assert.ok(Math.abs(cause.match(/\+([\d.]+) ms/)[1] - slept) < 0.1 * slept, cause);
    await spanOf(page, "save_checkpoint").waitFor();
    await screenshot(page, "step");
  });

  it("shows a slow step's task on a row of its own, with what it awaits", async () => {
    const tasks = await stack.record("tasks.steps", [], python("tasks.py", "asyncio", "workers"));
    const slow = tasks.findings.find(({ period }) => period === 20);
    const step = tasks.steps.find(
      (one) => one.name === slow.series && one.index === slow.stepIndexes[0],
    );
    await open(`runs/${tasks.id}?step=${step.index}`);
    const row = card(page, "Threads").locator(".track.own");
    await row.getByText(`task ${step.trackId}`).waitFor();
    await row.getByText("ask_replica").first().waitFor();
    assert.ok((await card(page, "Threads").locator(".thread.task").count()) > 1);
    await screenshot(page, "tasks");
  });

  it("shows memory rising, each step's growth, and a flame graph of what has stayed", async () => {
    const job = await stack.record("memory.steps", [], python("memory_jobs.py", "hoards", 250));
    const bytesPerStep = Number(job.printed.match(/grew (\d+)/)[1]);
    await open(`runs/${job.id}`);
    const memory = card(page, "Memory");
    const [, first, last] = (await memory.locator(".resource b").innerText()).match(
      /([\d.]+) MB → ([\d.]+) MB/,
    );
    assert.ok(
      Math.abs((1e6 * (last - first)) / (250 * bytesPerStep) - 1) < 0.25,
      `${first} ${last}`,
    );
    await memory.getByText("Where it grew").click();
    assert.match(
      await memory.locator('g[name="hoards"] title').first().textContent(),
      /\d MB, (9\d|100)%/,
    );
    await screenshot(page, "memory");
    await page.goto(`${stack.url}/#/runs/${job.id}?step=200`);
    await card(page, "Step 200").getByText("Growth", { exact: true }).waitFor();
  });

  it("has the culprit and the totals of the report, its JSON and the API", async () => {
    // At the default rate, and with steps that are shorter than the time between two samples.
    const short = await stack.record("short.steps", [], python("short_steps.py"));
    const [finding] = short.findings;
    assert.equal(finding.culprit.function, "flush_cache");
    const [index] = finding.stepIndexes;
    const step = short.steps.find((one) => one.name === finding.series && one.index === index);
    const { explanation } = await stack.get(`runs/${short.id}/explanation?firstIndex=${index}`);
    assert.deepEqual(explanation.culprit, finding.culprit);
    assert.equal(explanation.usualNs, finding.typicalNs);
    assert.equal(explanation.extraNs, finding.extraNs);
    assert.ok(Math.abs(explanation.wallNs - step.wallNs) < 100);
    const extra = `${(finding.extraNs / 1e6).toFixed(0)} ms`;
    const report = async (...options) =>
      (await stack.start([CLI, "report", short.file, ...options]).output()).replace(/\s+/g, " ");
    assert.ok((await report()).includes(`+${extra} in flush_cache`));
    assert.ok((await report("--step-index", index)).includes(explanation.text));

    await open(`runs/${short.id}?step=${index}`);
    await shows(explanation.text);
    const changes = page.getByRole("table", { name: "Difference by function" });
    assert.match(await changes.getByRole("row").nth(1).innerText(), /flush_cache/);
    for (const [view, name] of [
      [`step=${index}`, "flush_cache"],
      ["range=10-400", "tokenize"],
    ]) {
      await page.goto(`${stack.url}/#/runs/${short.id}?${view}&find=${name}`);
      const row = card(page, "Functions").getByRole("row").filter({ hasText: name });
      const time = await row.first().getByRole("cell").nth(1).innerText();
      await shows(`Matches take ${time}`);
      // The job spends 391 times 3 ms of CPU there, and sleeps 400 ms in the other.
      const ms = parseFloat(time) * (time.endsWith(" ms") ? 1 : 1000);
      assert.ok(ms > (name === "tokenize" ? 1000 : 399), time);
    }
  });

  it("keeps a drag that leaves the plot, the table's order, and the zoom at a finding's step", async () => {
    await open(`runs/${run.id}?find=back`, { viewport: { width: 800, height: 1000 } });
    await chartOf(0, 99).waitFor();
    await page.locator(".u-over").scrollIntoViewIfNeeded();
    const [x, y] = await pointAt(24, 100);
    await page.mouse.move(...(await pointAt(5, 100)));
    await page.mouse.down();
    await page.mouse.move(x, y, { steps: 4 });
    await page.mouse.move(x, y + 140, { steps: 4 });
    await page.mouse.up();
    await chartOf(5, 24).waitFor();
    await card(page, "Functions").getByRole("button", { name: "Self CPU" }).click();
    await card(page, "Findings")
      .getByRole("link", { name: "Step 19", exact: true })
      .first()
      .click();
    await card(page, "Step 19").waitFor();
    const shown = await Promise.all(["range", "find", "order"].map(parameter));
    assert.deepEqual(shown, ["5-24", "back", "selfCpu"]);
    const place = card(page, "Functions")
      .getByText(/python_steps\.py:\d+/)
      .first();
    assert.ok(
      await place.evaluate(
        (span) =>
          span.scrollWidth <= span.clientWidth &&
          span.getBoundingClientRect().right <= span.closest("td").getBoundingClientRect().right,
      ),
    );
    await screenshot(page, "narrow");
  });

  it("opens a step at a click, and a range at a drag, and goes back", async () => {
    await open(`runs/${run.id}`);
    await chartOf(0, 99).waitFor();
    await page.mouse.move(...(await pointAt(49, 100)));
    assert.match(await page.locator(".tip").innerText(), /Step 49[^]*Failed/);
    await screenshot(page, "run");
    await page.mouse.click(...(await pointAt(49, 100)));
    await card(page, "Step 49").getByText("Failed.").waitFor();

    await page.mouse.move(...(await pointAt(20, 100)));
    await page.mouse.down();
    await page.mouse.move(...(await pointAt(39, 100)), { steps: 4 });
    await page.mouse.up();
    await card(page, "Steps 20 to 39").getByText("is the mean of 20 steps").waitFor();
    await chartOf(20, 39).waitFor();
    await card(page, "Threads").getByRole("link", { name: "train_step 29" }).waitFor();
    await screenshot(page, "range");

    const download = page.waitForEvent("download");
    await card(page, "Steps 20 to 39").getByText("Export", { exact: true }).click();
    await page.getByRole("button", { name: "Folded stacks" }).click();
    const folded = await stack
      .start([CLI, "export", run.file, "--format", "folded", "--steps", "20-39"])
      .output();
    assert.equal(readFileSync(await (await download).path(), "utf8"), folded);
    assert.match((await download).suggestedFilename(), /-steps-20-39\./);

    await page.goBack();
    await card(page, "Step 49").waitFor();
    await chartOf(0, 99).waitFor();
  });

  it("has a flame graph that is searched, tells kinds of code apart, and is kept by its address", async () => {
    await open(`runs/${run.id}?step=19`, { colorScheme: "dark" });
    const fills = await Promise.all(
      ["save_checkpoint", "deflate", "do_nanosleep"].map((name) =>
        frame(name).getAttribute("fill"),
      ),
    );
    assert.deepEqual(fills, ["var(--python)", "var(--native)", "var(--kernel)"]);
    await card(page, "Flame graph").getByRole("link", { name: "Difference" }).click();
    await shows("More than typical");
    await screenshot(page, "step-dark");
    await page.keyboard.press("/");
    await page.keyboard.type("BACKW");
    await card(page, "Flame graph").getByRole("link", { name: "CPU" }).click();
    await page.reload();
    await shows(/Matches take [\d.]+ ms/);
    assert.equal(await frame("backward").getAttribute("fill"), "var(--match)");
    assert.equal(await page.getByRole("searchbox").inputValue(), "BACKW");
    assert.equal(
      await card(page, "Flame graph")
        .getByRole("link", { name: "CPU" })
        .getAttribute("aria-current"),
      "true",
    );
  });

  it("zooms by keyboard from all steps to the slowest one, and steps on", async () => {
    await stack
      .start([
        checkout("bazel-bin/tools/bench/fleet_load"),
        stack.grpc,
        "large",
        1,
        70,
        1000,
        1,
        "flat-out",
      ])
      .output();
    const slowest = Number((await stack.get("runs/large-0")).run.summary.slowestStep.index);
    await open("runs/large-0");
    await chartOf(0, "69,999").waitFor();
    await shows("with their slowest pale behind it");
    await screenshot(page, "large");
    while ((await parameter("range")) !== `${slowest}-${slowest}`) {
      await page.keyboard.press("+");
      await chartOf(
        ...(await parameter("range")).split("-").map((index) => Number(index).toLocaleString("en")),
      ).waitFor();
    }
    await page.keyboard.press("s");
    await card(page, "Flame graph")
      .getByRole("link", { name: "Wall" })
      .and(page.locator(`[href*="step=${slowest}"]`))
      .waitFor();
    await page.keyboard.press("ArrowLeft");
    await card(page, `Step ${(slowest - 1).toLocaleString("en")}`).waitFor();
    await page.keyboard.press("0");
    await chartOf(0, "69,999").waitFor();
  });

  it("keeps names as text", async () => {
    const markup = '<img src=x onerror="window.harmed=1">';
    const job = `a/b?#%${markup}`;
    await stack.record(
      "odd.steps",
      ["--step", "train_step", "--job", job],
      [...python("odd_names.py"), markup],
    );
    await open("");
    const isUnharmed = async () =>
      assert.deepEqual(await page.evaluate(() => [document.images.length, window.harmed]), [
        0,
        undefined,
      ]);
    await card(page, "Jobs").getByText(job).waitFor();
    await isUnharmed();
    await card(page, "Jobs").getByText(job).click();
    await page.getByRole("heading", { name: job }).waitFor();
    await page.getByRole("link", { name: /odd_names/ }).click();
    await card(page, "Slowest steps").getByRole("link").first().click();
    await page
      .locator(".flame .d3-flame-graph-label")
      .getByText(markup)
      .first()
      .hover({ force: true });
    await page.getByRole("searchbox").fill("operator<<(a[");
    await shows(/Matches take/);
    await isUnharmed();
  });

  it("grows while the job runs, and marks the time in which the daemon was down", async () => {
    const job = stack.start(python("python_steps.py", 100_000));
    await job.says(/index/);
    await stack
      .start([
        CLI,
        "attach",
        job.child.pid,
        "--step",
        "train_step",
        "--background",
        "--socket",
        stack.path("socket"),
      ])
      .output();
    await open("");
    await page
      .getByRole("row")
      .filter({ hasText: "Live" })
      .getByRole("link", { name: /python_steps/ })
      .click();
    const drawn = () =>
      page.getByRole("img", { name: /Times of steps/ }).getAttribute("aria-label");
    const first = await drawn();
    await eventually(async () => (await drawn()) !== first);
    await stack.daemon.stop("SIGKILL");
    await stack.startDaemon();
    // A batch that the kill caught before it was spooled is a second gap.
    await shows(/^(1 gap|2 gaps) in the data/);
    await job.stop();
    await page.locator(".heading").getByText("Killed").waitFor();
    await screenshot(page, "gap");
  });

  it("shows the stages of a pipeline, and the threads of its processes", async () => {
    const { id } = await stack.record(
      "stages.steps",
      [],
      python("pipelines.py", "processes", 1, "io", 2.5),
      "diagnose",
    );
    await open(`runs/${id}`);
    assert.match(
      await page
        .getByRole("table", { name: "Stages" })
        .getByRole("row")
        .filter({ hasText: "Bottleneck" })
        .innerText(),
      /decode/,
    );
    await card(page, "Slowest steps").getByRole("link").first().click();
    const processes = card(page, "Threads").getByRole("link", { name: /process \d+/ });
    await eventually(async () => (await processes.count()) >= 4);
    await processes.last().click();
    await frame("store_loop").waitFor();
    await screenshot(page, "stages");
  });

  it("says what is wrong with an address, and with the server, and recovers", async () => {
    await open("runs/nothing");
    await page.getByRole("alert").getByText("There is no run with that id").waitFor();
    await page.goto(`${stack.url}/#/runs/${run.id}?step=5000`);
    await page.getByRole("alert").getByText("The run has no step 5000").waitFor();
    await page.goto(`${stack.url}/#/runs/${run.id}?range=200-300`);
    await shows("There are no steps in that range.");
    await page.goto(`${stack.url}/#/%zz/`);
    await page.getByRole("link", { name: "See the runs" }).click();
    await shows("python_steps.py");
    await screenshot(page, "front");
    await stack.orchestrator.stop();
    await page.getByRole("alert").getByText("The server does not answer").waitFor();
    await stack.startOrchestrator();
    await page.getByRole("alert").waitFor({ state: "detached" });
  });

  it("is served for recordings by stepscope view, which compares them and leaves nothing behind", async () => {
    const view = stack.start(
      [CLI, "view", run.file, stack.path("odd.steps"), "--listen", "127.0.0.1:0"],
      { TMPDIR: stack.path("") },
    );
    const [address] = await view.says(/http:\S+/);
    page = await openPage(browser, address);
    assert.match(await findTheCause(page), /\+[\d.]+ ms/);
    await card(page, "Findings").getByRole("link", { name: "Compare" }).click();
    await page.getByRole("combobox", { name: "Before" }).selectOption({ index: 1 });
    await page
      .getByRole("table", { name: "Difference by function" })
      .getByText(/backward/)
      .first()
      .waitFor();
    await page.getByRole("heading", { name: /After: .*\.steps/ }).waitFor();
    await screenshot(page, "compare");
    assert.equal(await page.getByRole("link", { name: "Nodes" }).count(), 0);
    assert.equal(await view.stop("SIGINT"), 0);
    assert.doesNotMatch(await stack.start(["ls", stack.path("")]).output(), /view/);

    const refused = stack.start([CLI, "view", stack.path("daemon.conf")]);
    assert.equal(await refused.status, 1);
    assert.match(refused.err, /is not a stepscope recording/);
  });
});
