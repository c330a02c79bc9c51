// Tokens, nodes and jobs, in Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { after, afterEach, before, describe, it } from "node:test";
import { card, launchBrowser, openPage, screenshot, spanOf } from "../support/browser.js";
import { python, Stack } from "../support/stack.js";

const TOKENS = { write: "0123456789abcdef", read: "aaaaaaaabbbbbbbb", attach: "fedcba9876543210" };

/** Lets the ranks of barrier_rank.py go on once all have come. */
async function startBarrier(path, ranks) {
  const waiting = [];
  const server = createServer((socket) =>
    socket.on("data", () => {
      if (waiting.push(socket) === ranks) waiting.splice(0).forEach((rank) => rank.write("."));
    }),
  );
  await once(server.listen(path).unref(), "listening");
  return path;
}

describe("a fleet's pages", () => {
  const stack = new Stack();
  let browser, page;
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  const open = async (hash, token) => {
    page = await openPage(browser, `${stack.url}/#/${hash}`);
    await signIn(token);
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

  before(async () => {
    stack.token = TOKENS.read;
    const tokens = `nodes write ${TOKENS.write}\nguest read ${TOKENS.read}\noncall read,attach ${TOKENS.attach}\n`;
    await stack.startOrchestrator(["--tokens", stack.write("tokens", tokens)]);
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

  it("asks for a token, and then says how to get a first run", async () => {
    await open("", "not the right one");
    await page.getByRole("alert").waitFor();
    await screenshot(page, "sign-in");
    await signIn(TOKENS.read);
    await page.getByText("No runs yet.").waitFor();
    await page.getByRole("button", { name: "Dark theme" }).click();
    await page.reload();
    await page.getByRole("link", { name: "Nodes" }).click();
    await page.getByText("No daemon has connected.").waitFor();
    assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
    await stack.startDaemon(
      `token_file = ${stack.write("token", TOKENS.write)}\nallow_attach = yes`,
    );
    await card(page, "gpu-7").getByText("Attaching takes a token with the right attach.").waitFor();
    assert.equal(await page.getByRole("button", { name: "Attach" }).count(), 0);
  });

  it("attaches and detaches for one who has the right", async () => {
    const job = stack.start(python("python_steps.py", 100_000));
    await job.says(/index/);
    await open("nodes", TOKENS.attach);
    await page.getByLabel("Process id").fill("4194303");
    await page.getByRole("button", { name: "Attach" }).click();
    await page
      .getByRole("alert")
      .getByText(/4194303/)
      .waitFor();
    await page.getByLabel("Process id").fill(String(job.child.pid));
    await page.getByRole("combobox", { name: "Steps" }).selectOption("Calls of a function");
    await page.getByRole("textbox", { name: "Function" }).fill("train_step");
    await page.getByRole("button", { name: "Attach" }).click();
    await page.getByRole("button", { name: "Detach" }).waitFor();
    await screenshot(page, "nodes");
    await page.getByRole("link", { name: "Open the run" }).click();
    await page.getByRole("img", { name: /Times of steps/ }).waitFor();
    await page.goBack();
    await page.getByRole("button", { name: "Detach" }).click();
    await page.getByText("Nothing is attached.").waitFor();
    assert.equal((await stack.get("runs")).runs[0].end.reason, "REASON_DETACHED");
    assert.equal(await job.stop(), "SIGTERM");
  });

  it("shows the slow rank of a job in a heat map, whose cells lead to its steps", async () => {
    const command = python("barrier_rank.py", await startBarrier(stack.path("job"), 4), 70);
    const runs = await Promise.all(
      [0, 1, 2, 3].map((rank) =>
        stack.record(
          `${rank}.steps`,
          ["--step", "train_step", "--job", "resnet", "--rank", rank],
          ["env", `RANK=${rank}`, ...command],
        ),
      ),
    );
    await open("jobs/resnet", TOKENS.read);
    await card(page, "Findings")
      .getByText(/Rank 2|rank 2/)
      .first()
      .waitFor();
    await card(page, "Ranks").getByRole("link", { name: "Rank 3" }).waitFor();
    await screenshot(page, "job");
    const rows = await redness(4);
    assert.equal(rows.indexOf(Math.max(...rows)), 2);
    const { width, height } = await page.locator(".heat canvas").boundingBox();
    await page
      .locator(".heat canvas")
      .click({ position: { x: (width * 50.5) / 70, y: (height * 2.5) / 4 } });
    await card(page, "Step 50").waitFor();
    assert.ok((await page.evaluate(() => location.hash)).includes(runs[2].id));
    await spanOf(page, "read_shard").waitFor();
  });

  it("has the same map for the ranks under one launcher, by keyboard too", async () => {
    const command = python("barrier_rank.py", await startBarrier(stack.path("launcher"), 3), 50);
    const launcher = [
      "sh",
      "-c",
      'for rank in 0 1 2; do RANK=$rank "$@" & done; wait',
      "-",
      ...command,
    ];
    const run = await stack.record("launcher.steps", ["--step", "train_step"], launcher);
    await open(`runs/${run.id}`, TOKENS.read);
    await card(page, "Ranks").getByRole("link", { name: "Rank 2" }).waitFor();
    await screenshot(page, "launcher");
    const rows = await redness(3);
    assert.equal(rows.indexOf(Math.max(...rows)), 2);
    await page.locator(".heat canvas").focus();
    for (const key of ["ArrowDown", "ArrowDown", "ArrowRight", "Enter"])
      await page.keyboard.press(key);
    await card(page, `Step ${run.steps.filter((step) => step.rank === 1)[1].index}`).waitFor();
  });
});
