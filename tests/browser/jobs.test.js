// The ranks of jobs, in Chromium.
import assert from "node:assert/strict";
import { after, afterEach, before, describe, it } from "node:test";
import { card, launchBrowser, openPage, screenshot, spanOf } from "../support/browser.js";
import { eventually, python, Stack, startBarrier } from "../support/stack.js";

describe("a job's page", () => {
  const stack = new Stack();
  let browser, page;
  let barriers = 0;
  const open = async (hash) => (page = await openPage(browser, `${stack.url}/#/${hash}`));
  const barrier = (ranks) => startBarrier(stack.path(`barrier-${++barriers}`), ranks);
  const findings = () => card(page, "Findings");
  /** Records each rank of barrier_rank.py as a run of its own. */
  const recordRanks = async (job, count, words, options = () => ["--step", "train_step"]) => {
    const command = python("barrier_rank.py", await barrier(count), ...words);
    return Promise.all(
      Array.from({ length: count }, (_, rank) =>
        stack.record(
          `${barriers}-${rank}.steps`,
          [...options(rank), "--job", job, "--rank", rank],
          ["env", `RANK=${rank}`, ...command],
        ),
      ),
    );
  };
  /** How warm each rank's row is, near the end. */
  const redness = (ranks) =>
    page.locator(".heat canvas").evaluate((canvas, rows) => {
      const row = (i) =>
        canvas
          .getContext("2d")
          .getImageData(canvas.width / 2, ((i + 0.5) * canvas.height) / rows, canvas.width / 2, 1)
          .data;
      return Array.from({ length: rows }, (_, i) =>
        row(i).reduce((total, value, at) => total + [value, 0, -value, 0][at % 4], 0),
      );
    }, ranks);

  /** Points at the cell of a row that has this position, and returns what the map says of it. */
  const pointAt = async (route, row, position) => {
    const { chart } = await stack.get(`${route}/chart?byRank&columns=300`);
    const [first, last, at] = [chart.firstIndex, chart.lastIndex, position].map((one) =>
      Math.floor(one / chart.stepsPerColumn),
    );
    const { width, height } = await page.locator(".heat canvas").boundingBox();
    await page.locator(".heat canvas").hover({
      position: {
        x: (width * (at - first + 0.5)) / (last - first + 1),
        y: (height * (row + 0.5)) / chart.rows.length,
      },
    });
    return page.locator(".heat").getByRole("status").getByText(/^Rank/).innerText();
  };
  const click = async () => {
    await page.mouse.down();
    await page.mouse.up();
  };

  before(async () => {
    await stack.startOrchestrator();
    await stack.startDaemon();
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

  it("names the rank that turns slow for the last 100 of 1,000 steps, and leads to that step", async () => {
    const runs = await recordRanks("late", 3, [1000, 2, 900], () => []);
    await open("jobs/late");
    const finding = findings().getByRole("listitem").first();
    const [, step] =
      (await finding.innerText()).match(
        /From step (\d+) on, the other ranks wait for rank 2.*read_shard/s,
      ) ?? [];
    // A step next to the change can be as slow by the host's doing.
    assert.ok(Math.abs(step - 900) <= 2, await findings().innerText());
    await findings()
      .getByText(/Compared 3 ranks .* by the job's step numbers/)
      .waitFor();
    await screenshot(page, "job");
    const rows = await redness(3);
    assert.equal(rows.indexOf(Math.max(...rows)), 2);
    assert.ok(
      (await finding.getByRole("link", { name: "Rank 2" }).getAttribute("href")).endsWith(
        runs[2].id,
      ),
    );
    await finding.getByRole("link", { name: `Step ${step}` }).click();
    await card(page, `Step ${step}`).waitFor();
    assert.ok(page.url().includes(runs[2].id));
    await page.goto(`${stack.url}/#/?finding=straggler&job=late`);
    await page
      .getByRole("row")
      .filter({ hasText: "read_shard" })
      .getByText("rank 2", { exact: true })
      .waitFor();
  });

  it("shows a job's latest attempt, without the ranks of the one before", async () => {
    await recordRanks("twice", 3, [60]);
    await open("jobs/twice");
    await findings().getByText("wait for rank 2").first().waitFor();
    await recordRanks("twice", 2, [60]);
    await page.getByText("A job of 2 ranks in 2 runs").waitFor();
    await findings().getByText("Compared 2 ranks").waitFor();
    await page.getByRole("link", { name: "Rank 2" }).first().waitFor({ state: "detached" });
    await eventually(async () => (await card(page, "Runs").getByText("Finished").count()) === 2);
    await screenshot(page, "attempts");
    await page.getByRole("combobox", { name: "Attempt" }).selectOption("1");
    await findings().getByText("wait for rank 2").first().waitFor();
  });

  it("says why nothing was compared, and does not call such a job well", async () => {
    const unranked = python("python_steps.py", 5);
    await stack.record("unranked.steps", ["--job", "unranked"], unranked);
    await recordRanks("unlike", 2, [20], (rank) =>
      rank ? ["--step", "train_step"] : ["--window", "20ms"],
    );
    // A third rank never comes to the barrier.
    const waiting = python("barrier_rank.py", await barrier(3), 10);
    const ranks = await Promise.all(
      [0, 1].map((rank) => stack.attach(waiting, ["--job", "deadlocked"], { RANK: rank })),
    );
    await open("");
    for (const [job, why] of [
      ["unranked", /no process of the job has a rank/],
      ["unlike", /not alike: rank 1 has steps of train_step and rank 0 has windows/],
      ["deadlocked", /No steps were compared, since the ranks make no progress/],
    ]) {
      await page.goto(`${stack.url}/#/jobs/${job}`);
      await findings().getByText(why).waitFor();
      assert.doesNotMatch(await findings().innerText(), /No rank holds/);
    }
    await findings().getByText("2 of 2 ranks make no progress").waitFor();
    await page.locator(".heading").getByText("Stuck").waitFor();
    await screenshot(page, "deadlocked");
    await Promise.all(ranks.map(({ job }) => job.stop()));
  });

  it("lines up ranks that were attached at different steps, by the job's numbers", async () => {
    const command = python("barrier_rank.py", await barrier(2), 100_000);
    const second = stack.start(command, { RANK: 1 });
    const first = await stack.attach(command, ["--job", "staggered"], { RANK: 0 });
    const latestOf = async (id) =>
      Number((await stack.get(`runs/${id}`)).run?.summary.latestStep?.jobIndex ?? 0);
    await eventually(async () => (await latestOf(first.id)) > 100);
    const id = await stack.attachTo(second, ["--job", "staggered"]);
    const before = await eventually(() => latestOf(id));
    const number = await eventually(async () => (await latestOf(id)) > before + 40 && before + 20);
    await Promise.all([first.job.stop(), second.stop()]);
    await eventually(async () =>
      (await stack.get("runs?job=staggered")).runs.every((run) => run.end),
    );
    await open("jobs/staggered");
    const [, named] = (await pointAt("jobs/staggered", 1, number)).match(
      /^Rank 1 on gpu-7, step ([\d,]+)/,
    );
    await click();
    await eventually(async () => {
      const shown = (
        await page.getByRole("heading", { name: /^Step [\d,]+$/ }).innerText()
      ).replace(/\D/g, "");
      return Math.abs(shown - number) < 8 && Math.abs(named.replace(",", "") - number) < 8;
    });
    assert.ok(page.url().includes(id));
  });

  it("takes a launcher's job from its ranks, and opens the step that a cell names", async () => {
    const launcher = python("rank_launcher.py", "--id", "launched", "0,1,2:70:2:20");
    for (const options of [["--step", "train_step"], []]) {
      await page?.close();
      const run = await stack.record("launcher.steps", options, launcher);
      await open(`runs/${run.id}`);
      await page.locator(".heading").getByRole("link", { name: "launched" }).waitFor();
      assert.equal(
        await pointAt(`runs/${run.id}`, 2, 50).then((text) => text.split(":")[0]),
        "Rank 2 on gpu-7, step 50",
      );
      await screenshot(page, "launcher");
      await click();
      await card(page, "Step 50 of rank 2").waitFor();
      await spanOf(page, "read_shard").waitFor();
    }
  });

  it("opens, in a red cell of several steps, one in which that rank was at work", async () => {
    const path = await barrier(2);
    // In a cell of two steps, rank 0 works long in the even one and waits longer in the odd one.
    const [run] = await Promise.all(
      ["0.03", "0.06"].map((seconds, rank) =>
        stack.record(
          `turns-${rank}.steps`,
          ["--step", "train_step", "--job", "turns", "--rank", rank],
          [
            "env",
            `RANK=${rank}`,
            `SHARD_SECONDS=${seconds}`,
            ...python("barrier_rank.py", path, 310, rank, 290 + rank, 2),
          ],
        ),
      ),
    );
    await open("jobs/turns");
    assert.match(await pointAt("jobs/turns", 0, 300), /step 300 and the 1 after it/);
    await page.locator(".heat canvas").focus();
    await page.keyboard.press("ArrowRight");
    await page.keyboard.press("Enter");
    await card(page, "Step 302").waitFor();
    await spanOf(page, "read_shard").waitFor();
    assert.ok(page.url().includes(run.id));
  });
});
