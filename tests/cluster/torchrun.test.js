// A torchrun job on two nodes, each a network namespace with its own daemon. Each daemon sends to
// the orchestrator on the other node, over TLS with a token, and those two share one PostgreSQL.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { after, before, it } from "node:test";
import { card, findChromium, launchBrowser, openPage, screenshot } from "../support/browser.js";
import { checkout, CLI, eventually, Stack } from "../support/stack.js";

const TOKENS = { write: "0123456789abcdef", read: "aaaaaaaabbbbbbbb" };
// They are reserved for examples, and exist only inside the two namespaces.
const ADDRESSES = ["192.0.2.1", "192.0.2.2"];
const NAMED_WITHIN_S = 30;
const SLOW_RANK = 2;

const stack = new Stack();
const nodes = [];
let browser;
const on = (node, words) => ["nsenter", `--net=/proc/${nodes[node].child.pid}/ns/net`, ...words];
const run = (words) => stack.start(words).output();

async function makeNetwork() {
  for (const node of [0, 1]) {
    nodes[node] = stack.start(["unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity"]);
    await nodes[node].says(/ready/);
  }
  await run(
    on(0, [
      "ip",
      "link",
      "add",
      "eth0",
      "type",
      "veth",
      "peer",
      "name",
      "eth0",
      "netns",
      nodes[1].child.pid,
    ]),
  );
  for (const node of [0, 1]) {
    await run(on(node, ["ip", "address", "add", `${ADDRESSES[node]}/24`, "dev", "eth0"]));
    for (const link of ["lo", "eth0"]) await run(on(node, ["ip", "link", "set", link, "up"]));
  }
}

async function startServers() {
  chmodSync(stack.path(""), 0o755);
  const names = [...ADDRESSES, "127.0.0.1"].map((address) => `IP:${address}`).join();
  await run([
    ..."openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=fleet".split(
      " ",
    ),
    ...[
      "-addext",
      `subjectAltName=${names}`,
      "-keyout",
      stack.path("key"),
      "-out",
      stack.path("cert"),
    ],
  ]);
  await stack
    .start([checkout("tools/dev/postgres.sh"), stack.path("postgres")])
    .says(/ready to accept/);
  const tokens = stack.write("tokens", `nodes write ${TOKENS.write}\noncall read ${TOKENS.read}\n`);
  for (const node of [0, 1]) {
    const orchestrator = [
      checkout("bazel-bin/orchestrator/stepscope-orchestrator"),
      ...["--db", `postgresql://stepscope@/postgres?host=${stack.path("postgres")}`],
      ...["--grpc", `${ADDRESSES[node]}:7410`, "--tokens", tokens],
      ...["--tls-cert", stack.path("cert"), "--tls-key", stack.path("key")],
    ];
    await stack.start(on(node, orchestrator)).says(/gRPC at/);
  }
  for (const node of [0, 1]) {
    const config = `[daemon]\nenvironment = no\n[orchestrator]\naddress = ${ADDRESSES[1 - node]}:7410
node = gpu-${node}\ntls_ca = ${stack.path("cert")}\ntoken_file = ${stack.write("token", TOKENS.write)}\n`;
    const daemon = [
      checkout("bazel-bin/daemon/stepscoped"),
      ...["--socket", stack.path(`socket-${node}`), "--state-dir", stack.path(`state-${node}`)],
      ...["--config", stack.write(`daemon-${node}.conf`, config)],
    ];
    await stack.start(on(node, daemon)).says(/listening/);
  }
}

/** Two ranks on each node. Nothing tells stepscope of the job, its ranks or its steps. */
function startTorchrun(node) {
  const torchrun = [
    ...[process.env.STEPSCOPE_TEST_TORCH, "-m", "torch.distributed.run"],
    ...[
      "--nnodes",
      2,
      "--node-rank",
      node,
      "--nproc-per-node",
      2,
      "--master-addr",
      ADDRESSES[0],
      "--rdzv-id",
      "resnet",
    ],
    ...[checkout("tests/workloads/torchrun_ranks.py"), SLOW_RANK, stack.path("slow")],
  ];
  const profiled = [CLI, "run", "-q", "--socket", stack.path(`socket-${node}`), "--", ...torchrun];
  return stack.start(on(node, profiled), { GLOO_SOCKET_IFNAME: "eth0" });
}

before(async () => {
  await makeNetwork();
  await startServers();
  const script = `#!/bin/sh\nexec ${on(0, [findChromium()]).join(" ")} "$@"\n`;
  chmodSync(stack.write("chromium", script), 0o700);
  browser = await launchBrowser(stack.path("chromium"));
});
after(async () => {
  await browser?.close();
  await stack.stop();
});

it("names a rank that turns slow late, in the browser and to a subscriber", async (test) => {
  const subscriber = stack.start(
    on(1, [
      ...[
        process.env.STEPSCOPE_TEST_GRPCURL,
        "-cacert",
        stack.path("cert"),
        "-H",
        `Authorization: Bearer ${TOKENS.read}`,
      ],
      ...[
        "-d",
        '{"job": "resnet", "brief": true}',
        `${ADDRESSES[1]}:7410`,
        "stepscope.v1.QueryService/Subscribe",
      ],
    ]),
  );
  const launchers = [0, 1].map(startTorchrun);
  const page = await openPage(browser, "https://127.0.0.1:7411/", { ignoreHTTPSErrors: true });
  page.setDefaultTimeout(120_000);
  await page.getByLabel("Token").fill(TOKENS.read);
  await page.keyboard.press("Enter");
  await card(page, "Jobs")
    .getByRole("link", { name: /resnet.*4 ranks on 2 nodes/s })
    .click();
  const findings = card(page, "Findings");
  await findings
    .getByText(/Compared 4 ranks over ([4-9]\d\d|\d,\d+) steps of torchrun_ranks/)
    .waitFor();
  assert.doesNotMatch(await findings.innerText(), /tokenize/);

  stack.write("slow", "");
  const [, step, slowSince] = await launchers[1].says(/slow (\d+) ([\d.]+)\n/);
  const named = new RegExp(
    `From step (\\d+) on, the other ranks wait for rank ${SLOW_RANK}.*in tokenize`,
  );
  const secondsUntil = async (promise) => {
    await promise;
    return Date.now() / 1000 - slowSince;
  };
  const event = new RegExp(`"job_finding": {\\s+"text": "${named.source}`);
  const seconds = await Promise.all([
    secondsUntil(findings.getByText(named).waitFor()),
    secondsUntil(eventually(() => event.test(subscriber.out))),
  ]);
  test.diagnostic(`named after ${seconds.map((one) => one.toFixed(1)).join(" and ")} s`);
  assert.ok(Math.max(...seconds) <= NAMED_WITHIN_S, String(seconds));
  const [text, first] = (await findings.innerText()).match(named);
  // A step next to the change can be as slow by the host's doing.
  assert.ok(Math.abs(first - step) <= 2, `${text}, but it was step ${step}`);
  await screenshot(page, "torchrun");

  await findings.getByRole("link", { name: `Step ${Number(first).toLocaleString("en")}` }).click();
  await page
    .getByRole("heading", { name: new RegExp(`^Step [\\d,]+ of rank ${SLOW_RANK}`) })
    .waitFor();
  await page.locator(".heading").getByText("on gpu-1").waitFor();
  assert.deepEqual(page.faults, []);
});
