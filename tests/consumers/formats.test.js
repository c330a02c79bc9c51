// pprof, speedscope, promtool and Prometheus read what stepscope writes.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { after, before, describe, it } from "node:test";
import { launchBrowser, openPage } from "../support/browser.js";
import { checkout, CLI, eventually, python, Stack, sum } from "../support/stack.js";

const tool = (name) => `${process.env.STEPSCOPE_TEST_CONSUMERS}/${name}`;

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

describe("other people's programs", () => {
  const stack = new Stack();
  let run, truth;

  async function exported(format, ...options) {
    const file = stack.path(
      `${options.join("")}run.${format}${format === "speedscope" ? ".json" : ""}`,
    );
    await stack
      .start([CLI, "export", run.file, "--format", format, "-o", file, ...options])
      .output();
    return file;
  }
  async function foldedTotal(inside, ...options) {
    const lines = readFileSync(await exported("folded", ...options), "utf8")
      .trim()
      .split("\n");
    return sum(lines.filter((line) => line.includes(inside)).map((line) => line.match(/\d+$/)[0]));
  }
  /** The time with callees of each function that pprof lists. */
  async function pprof(file, ...options) {
    const program = stack.start([
      tool("pprof"),
      "-top",
      "-unit=ns",
      "-nodefraction=0",
      ...options,
      file,
    ]);
    const text = await program.output();
    assert.equal(program.err.replace(/^tagfocus:.*\n/, ""), "");
    const rows = [...text.matchAll(/ (\d+)ns +\S+% {2}(.*)$/gm)].map(([, ns, name]) => [
      name,
      Number(ns),
    ]);
    return { ...Object.fromEntries(rows), total: Number(text.match(/accounting for (\d+)ns/)[1]) };
  }

  before(async () => {
    await stack.startOrchestrator();
    await stack.startDaemon();
    run = await stack.record(
      "run.steps",
      ["--step", "train_step", "--max-overhead", "100%", "--job", 'a "job"\\'],
      python("python_steps.py", 50),
    );
    truth = run.printed
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  });
  after(() => stack.stop());

  it("pprof shows the totals of both kinds of time, and of one step by its label", async () => {
    const file = await exported("pprof");
    const wall = await pprof(file);
    assert.equal(wall.total, await foldedTotal(""));
    assert.equal(wall.save_checkpoint, await foldedTotal("save_checkpoint"));
    assert.ok(
      wall.save_checkpoint >= 5 * 59e6 &&
        wall.train_step < 1.2 * sum(truth.map((step) => step.wall_ns)),
    );
    assert.equal(
      (await pprof(file, "-sample_index=cpu")).total,
      await foldedTotal("", "--value", "cpu"),
    );
    for (const step of ["0", "9"])
      assert.equal(
        (await pprof(file, `-tagfocus=step=${step}`)).total,
        await foldedTotal("", "--steps", step),
      );
    const range = await pprof(await exported("pprof", "--steps", "10-19", "--value", "cpu"));
    assert.equal(range.total, await foldedTotal("", "--steps", "10-19", "--value", "cpu"));
  });

  it("pprof shows the memory that a job has kept", async () => {
    // The other tests expect the orchestrator to have one run.
    const steps = stack.path("memory.steps");
    const job = python("memory_jobs.py", "hoards", 300);
    const printed = await stack.start([CLI, "run", "-q", "-o", steps, "--", ...job]).output();
    const file = stack.path("memory.pb.gz");
    await stack.start([CLI, "export", steps, "--format", "pprof", "-o", file]).output();
    const top = await stack
      .start([tool("pprof"), "-top", "-unit=B", "-sample_index=memory_growth", file])
      .output();
    // Its last moments are too young to be known to stay.
    const share =
      top.match(/ (\d+)B +\S+% {2}hoards$/m)[1] / (300 * printed.match(/grew (\d+)/)[1]);
    assert.ok(share > 0.4 && share < 1.2, top);
  });

  it("pprof reads a range from the orchestrator", async () => {
    const reply = await stack.fetch(
      `/api/v1/runs/${run.id}/export?format=pprof&firstIndex=40&lastIndex=49`,
    );
    const range = await pprof(
      stack.write("range.pb.gz", Buffer.from(await reply.arrayBuffer())),
      "-tagfocus=thread=python3",
    );
    assert.equal(range.total, await foldedTotal("", "--steps", "40-49"));
  });

  it("speedscope shows a function's total", async () => {
    const browser = await launchBrowser();
    try {
      for (const [format, scale, options] of [
        ["speedscope", 1e6, []],
        ["speedscope", 1e6, ["--steps", "9"]],
        ["folded", 1, []],
      ]) {
        const page = await openPage(
          browser,
          `file://${checkout("node_modules/speedscope/dist/release/index.html")}`,
        );
        await page.locator("input[type=file]").setInputFiles(await exported(format, ...options));
        await page.getByText("Sandwich").click();
        await page.getByText("Total", { exact: true }).click();
        const row = await page
          .getByText("save_checkpoint", { exact: true })
          .locator("xpath=ancestor::tr")
          .innerText();
        const shown = Number(row.match(/[\d.,]+/)[0].replaceAll(",", ""));
        assert.ok(
          Math.abs(shown - (await foldedTotal("save_checkpoint", ...options)) / scale) < 0.01,
          row,
        );
      }
    } finally {
      await browser.close();
    }
  });

  it("promtool accepts the metrics, and the alerts fire", async () => {
    const metrics = stack.write("metrics", await (await stack.fetch("/metrics")).text());
    const check = stack.start(["sh", "-c", '"$0" check metrics <"$1"', tool("promtool"), metrics]);
    assert.equal((await check.output()) + check.err, "");
    assert.match(
      await stack
        .start([tool("promtool"), "test", "rules", checkout("tests/consumers/alerts_test.yml")])
        .output(),
      /SUCCESS/,
    );
  });

  it("Prometheus scrapes the steps' totals, and every query of the Grafana dashboard has data", async () => {
    const config = {
      global: { scrape_interval: "200ms", evaluation_interval: "1s" },
      rule_files: [checkout("packaging/monitoring/alerts.yml")],
      scrape_configs: [
        { job_name: "stepscope", static_configs: [{ targets: [new URL(stack.url).host] }] },
      ],
    };
    const address = `127.0.0.1:${await freePort()}`;
    const words = [
      "--config.file",
      stack.write("prometheus.yml", JSON.stringify(config)),
      "--storage.tsdb.path",
      stack.path("tsdb"),
      "--web.listen-address",
      address,
    ];
    await stack.start([tool("prometheus"), ...words]).says(/ready to receive/);
    const ask = async (query) => {
      const reply = await (
        await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)
      ).json();
      assert.equal(reply.status, "success", `${query}: ${reply.error}`);
      return reply.data.result;
    };
    const value = async (query) =>
      Number((await eventually(async () => (await ask(query))[0])).value[1]);

    assert.equal(
      await value(
        `stepscope_step_duration_seconds_count{job_name='a "job"\\\\',step="train_step"}`,
      ),
      truth.length,
    );
    assert.equal(
      await value("stepscope_step_failures_total"),
      truth.filter((step) => step.failed).length,
    );
    const seconds = sum(run.steps.map((step) => step.wallNs)) / 1e9;
    for (const query of [
      "stepscope_step_duration_seconds_sum",
      "sum(stepscope_step_reason_seconds_total)",
    ])
      assert.ok(Math.abs((await value(query)) - seconds) < 1e-6);
    assert.equal(
      await value('stepscope_step_duration_seconds_bucket{le="0.05"}'),
      run.steps.filter((step) => step.wallNs <= 50e6).length,
    );
    assert.equal(await value("stepscope_connected_nodes"), 1);
    assert.equal(
      await value("stepscope_profiler_cpu_seconds_total").then((cost) => Math.round(cost * 1e9)),
      Number(run.summary.cost.profilerCpuNs),
    );

    const { panels } = JSON.parse(readFileSync(checkout("packaging/monitoring/grafana.json")));
    const queries = panels.flatMap((panel) => panel.targets.map((target) => target.expr));
    assert.ok(queries.length > 8);
    for (const query of queries)
      await value(query.replaceAll("$__rate_interval", "1m").replace(/\$(job|step)\b/g, ".*"));
  });
});
