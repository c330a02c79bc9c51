// Real programs for the tests that run in Node.js: an orchestrator, a daemon and jobs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const checkout = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const CLI = checkout("bazel-bin/tools/cli/stepscope");
export const python = (name, ...words) => [
  "/usr/bin/python3",
  checkout(`tests/workloads/${name}`),
  ...words,
];
export const sum = (numbers) => numbers.reduce((total, number) => total + Number(number), 0);

/** Lets the ranks of barrier_rank.py go on once all have come. */
export async function startBarrier(path, ranks) {
  const waiting = [];
  const server = createServer((socket) =>
    socket
      .unref()
      .on("error", () => {})
      .on("data", () => {
        if (waiting.push(socket) === ranks) waiting.splice(0).forEach((rank) => rank.write("."));
      }),
  );
  await once(server.listen(path).unref(), "listening");
  return path;
}

/** Polls for up to a minute, which a healthy test never needs. Returns the first true value. */
export async function eventually(check) {
  for (const end = Date.now() + 60_000; Date.now() < end; await sleep(50)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`never came true: ${check}`);
}

class Program {
  out = "";
  err = "";

  constructor([command, ...words], env) {
    this.child = spawn(command, words.map(String), {
      // Otherwise it would depend on the CPU which Python steps are exact.
      env: { ...process.env, ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    this.child.stdout.on("data", (text) => (this.out += text));
    this.child.stderr.on("data", (text) => (this.err += text));
    this.status = once(this.child, "close").then(
      ([code, signal]) => (this.ended = { code: code ?? signal }).code,
    );
  }

  says(pattern) {
    return eventually(() => {
      const match = (this.out + this.err).match(pattern);
      if (!match && this.ended) throw new Error(`${this.child.spawnfile} has ended: ${this.err}`);
      return match;
    });
  }

  /** Its standard output, once it has ended well. */
  async output() {
    if ((await this.status) !== 0)
      throw new Error(`${this.child.spawnargs} failed: ${this.out}${this.err}`);
    return this.out;
  }

  stop(signal = "SIGTERM") {
    this.child.kill(signal);
    return this.status;
  }
}

export class Stack {
  #folder = mkdtempSync(join(tmpdir(), "stepscope-test."));
  #programs = [];
  grpc = "127.0.0.1:0";
  url = "http://127.0.0.1:0";
  token = "";

  path(name) {
    return join(this.#folder, name);
  }

  write(name, text) {
    writeFileSync(this.path(name), text, { mode: 0o600 });
    return this.path(name);
  }

  start(words, env = {}) {
    this.#programs.unshift(new Program(words, env));
    return this.#programs[0];
  }

  /** A second call takes the same ports and database. */
  async startOrchestrator(options = [], env = {}) {
    const program = checkout("bazel-bin/orchestrator/stepscope-orchestrator");
    this.orchestrator = this.start(
      [
        program,
        "--db",
        this.path("runs.db"),
        "--grpc",
        this.grpc,
        "--http",
        new URL(this.url).host,
        ...options,
      ],
      env,
    );
    [, this.grpc, this.url] = await this.orchestrator.says(/gRPC at (\S+), HTTP at (\S+)\n/);
  }

  /** Records a program in the background. Returns the run's id. */
  async attachTo({ child }, options = []) {
    const words = [CLI, "attach", child.pid, "--background", "--socket", this.path("socket")];
    return (await this.start([...words, ...options]).output()).match(/[0-9a-f]{16}/)[0];
  }

  /** Starts a job, and records it until it ends. */
  async attach(command, options = [], env = {}) {
    const job = this.start(command, env);
    return { job, id: await this.attachTo(job, options) };
  }

  async startDaemon(settings = "") {
    const config = this.write(
      "daemon.conf",
      `[orchestrator]\naddress = ${this.grpc}\nnode = gpu-7\n${settings}\n`,
    );
    this.daemon = this.start([
      checkout("bazel-bin/daemon/stepscoped"),
      "--socket",
      this.path("socket"),
      "--state-dir",
      this.path("state"),
      "--config",
      config,
    ]);
    await this.daemon.says(/listening/);
  }

  /** Profiles a command through the daemon. Returns its report, once the orchestrator has it all. */
  async record(name, options, command, verb = "run") {
    const file = this.path(name);
    const printed = await this.start([
      CLI,
      verb,
      "-q",
      "--socket",
      this.path("socket"),
      "-o",
      file,
      ...options,
      "--",
      ...command,
    ]).output();
    const report = JSON.parse(await this.start([CLI, "report", file, "--json"]).output());
    await eventually(async () => (await this.get(`runs/${report.run.id}`)).run?.end);
    return { ...report, id: report.run.id, file, printed };
  }

  fetch(path) {
    return fetch(this.url + path, {
      headers: this.token ? { Authorization: `Bearer ${this.token}` } : {},
    });
  }

  async get(route) {
    return (await this.fetch(`/api/v1/${route}`)).json();
  }

  async stop() {
    for (const program of this.#programs) await program.stop();
    rmSync(this.#folder, { recursive: true });
  }
}
