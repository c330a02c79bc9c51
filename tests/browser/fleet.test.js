// Tokens and nodes, in Chromium.
import assert from "node:assert/strict";
import { after, afterEach, before, describe, it } from "node:test";
import { card, launchBrowser, openPage, screenshot } from "../support/browser.js";
import { python, Stack } from "../support/stack.js";

const TOKENS = { write: "0123456789abcdef", read: "aaaaaaaabbbbbbbb", attach: "fedcba9876543210" };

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
    assert.equal(await page.getByText("Attached to process").count(), 0);
    assert.equal((await stack.get("runs")).runs[0].end.reason, "REASON_DETACHED");
    assert.equal(await job.stop(), "SIGTERM");
  });

  it("offers the node's processes to choose from, and only with the right to attach", async () => {
    const job = stack.start(python("python_steps.py", 100_000));
    const secret = stack.start([
      "/usr/bin/python3",
      "-c",
      "import time; time.sleep(600)",
      "--password=hunter2",
    ]);
    await job.says(/index/);
    assert.equal((await stack.fetch("/api/v1/nodes/gpu-7/processes")).status, 403);
    await open("nodes", TOKENS.attach);
    await page.getByRole("button", { name: "Choose…" }).click();
    const row = (program) => page.getByRole("row").filter({ has: choice(program) });
    const choice = ({ child }) =>
      page.getByRole("button", { name: `Choose process ${child.pid}`, exact: true });
    await page.getByLabel("Search processes").fill("time.sleep(600)");
    await choice(job).waitFor({ state: "detached" });
    assert.match(await row(secret).innerText(), /--password=\*\*\*/);
    await page.getByLabel("Search processes").fill("hunter2");
    await page.getByText("No process matches.").waitFor();
    await page.getByLabel("Search processes").fill("PYTHON_steps");
    await choice(job).waitFor();
    await screenshot(page, "processes");
    await choice(job).click();
    assert.equal(await page.getByLabel("Process id").inputValue(), String(job.child.pid));
    await Promise.all([job.stop(), secret.stop()]);
  });

  it("takes a double click on Attach or Detach as one, however quick the node is", async () => {
    const jobs = [0, 1].map(() => stack.start(python("python_steps.py", 100_000)));
    const attached = async () =>
      (await stack.get("nodes")).nodes[0].status.runs.map((run) => run.pid);
    // The second click comes once the first has had its effect, where the pointer still is.
    const clickTwice = async (button, hasWorked) => {
      const { x, y } = await button.boundingBox();
      await page.mouse.click(x + 5, y + 5);
      await hasWorked.waitFor();
      await page.mouse.click(x + 5, y + 5, { clickCount: 2 });
    };
    await open("nodes", TOKENS.attach);
    for (const { child } of jobs) {
      await page.getByLabel("Process id").fill(String(child.pid));
      await clickTwice(
        page.getByRole("button", { name: "Attach" }),
        page.getByText(`process ${child.pid} ·`),
      );
    }
    await page.getByText(`Attached to process ${jobs[1].child.pid}`).waitFor();
    assert.deepEqual(
      await attached(),
      jobs.map(({ child }) => child.pid),
    );
    await clickTwice(
      page.getByRole("button", { name: "Detach" }).first(),
      page.getByRole("button", { name: "Ended" }),
    );
    await page.getByText(`process ${jobs[0].child.pid} ·`).waitFor({ state: "detached" });
    assert.deepEqual(await attached(), [jobs[1].child.pid]);
    await Promise.all(jobs.map((job) => job.stop()));
  });

  it("says that a function is mistyped while its run goes on, and names the node in the run", async () => {
    const job = stack.start(python("python_steps.py", 100_000));
    await job.says(/index/);
    await open("nodes", TOKENS.attach);
    await page.getByLabel("Process id").fill(String(job.child.pid));
    await page.getByRole("combobox", { name: "Steps" }).selectOption("Calls of a function");
    await page.getByRole("textbox", { name: "Function" }).fill("train_stpe");
    await page.getByRole("button", { name: "Attach" }).click();
    const suggestion = page.getByRole("alert").getByText(/train_stpe.*train_step/);
    await suggestion.waitFor();
    assert.equal(await page.getByText("Attached to process").count(), 0);
    await screenshot(page, "mistyped");
    await page.getByRole("link", { name: "Open the run" }).click();
    await page.locator(".heading").getByText("on gpu-7").waitFor();
    await suggestion.waitFor();
    await page.goBack();
    await card(page, "gpu-7").getByRole("link", { name: "Its runs" }).click();
    await page
      .getByRole("row")
      .filter({ hasText: "train_stpe" })
      .getByRole("link", { name: "gpu-7" })
      .waitFor();
    await job.stop();
  });
});
