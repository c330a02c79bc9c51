"""Measures what attaching costs, what sleeping threads add, and what an idle daemon takes."""
import json
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

from measuring import cpu_ms, daemon, measure, own_seconds, report_of, running, show, spread

SLEEPERS = 2000
PARKED = 500
IDLE_SECONDS = 10
ATTACHES_PER_REPEAT = 4


class AttachBench:
    def __init__(self, stepscope: str, workloads: Path, folder: Path) -> None:
        self.stepscope = stepscope
        self.load = str(workloads / "load")
        self.steps = str(workloads / "native_steps")
        self.folder = folder
        self.path = str(folder / "attached")
        self.figures: dict[str, list[float]] = defaultdict(list)

    def our_first_sample(self, pid: str) -> float:
        start = time.time()
        measure([self.stepscope, "attach", pid, "-q", "--window", "5ms", "--duration", "200ms",
                 "-o", self.path])
        steps = report_of(self.stepscope, self.path)["steps"]
        first = next(step for step in steps
                     if any(function["name"] == "main" for function in step["functions"]))
        return (int(first["startUnixNs"]) + int(first["wallNs"])) / 1e9 - start

    def perfs_first_sample(self, pid: str) -> float:
        start = time.monotonic()
        measure(["prlimit", "--nofile=10000", "perf", "record", "-q", "-N", "-e", "cpu-clock", "-F",
                 "99", "-k", "mono", "-p", pid, "-o", self.path, "--", "sleep", "0.2"])
        times = measure(["perf", "script", "-i", self.path, "-F", "time"]).output
        return float(times.split(":")[0]) - start

    def first_sample(self) -> None:
        tools = {"stepscope": self.our_first_sample, "perf": self.perfs_first_sample}
        for tool, delay in tools.items():
            with running([self.load, "idle", str(SLEEPERS)]) as job:
                time.sleep(0.5)
                name = f"Command to first sample, load idle {SLEEPERS}: {tool} (ms)"
                self.figures[name].append(1e3 * delay(str(job.pid)))

    def sleepers(self) -> None:
        for count in [0, SLEEPERS]:
            usage = measure([self.stepscope, "run", "-q", "-o", self.path, "--", self.load, "idle",
                             str(count)])
            name = f"Profiler's CPU for all of load idle {count} (ms)"
            self.figures[name].append(1e3 * int(
                report_of(self.stepscope, self.path)["summary"]["cost"]["profilerCpuNs"]) / 1e9)
            self.figures[f"Worker's time beside {count} sleepers (s)"].append(own_seconds(usage))
        workload = [self.load, "idle", str(PARKED)]
        alone = own_seconds(measure(workload))
        for hz in ["100", "200"]:
            usage = measure([self.stepscope, "run", "-q", "--hz", hz, "--", *workload])
            name = f"Slowdown of load idle {PARKED} at {hz} Hz"
            self.figures[name].append(own_seconds(usage) / alone)

    def edges(self) -> None:
        """The job's own times of the steps in which a probe came or went, and of the others."""
        edges = []
        with running([self.steps, "1000000"], subprocess.PIPE) as job:
            for _ in range(ATTACHES_PER_REPEAT):
                time.sleep(0.5)
                measure([self.stepscope, "attach", str(job.pid), "-q", "--step", "train_step",
                         "--duration", "500ms", "-o", self.path])
                report = report_of(self.stepscope, self.path)
                edges += [int(report["threads"][0]["startUnixNs"]), int(report["end"]["endUnixNs"])]
            job.terminate()
            lines = job.communicate()[0].splitlines()[:-1]
        steps = [step for step in map(json.loads, lines) if step["index"] % 10 != 9]
        usual = statistics.median(step["wall_ns"] for step in steps)
        for step in steps:
            at_edge = any(abs(step["start_unix_ns"] - edge) < 2 * usual for edge in edges)
            kind = "at an attach or a detach" if at_edge else "at other times"
            self.figures[f"A step {kind}, over the median"].append(step["wall_ns"] / usual)

    def idle_daemon(self) -> None:
        workload = [self.load, "switches", "100000"]
        for seconds in [IDLE_SECONDS, 0, 0, 0, 0]:
            before = own_seconds(measure(workload))
            with daemon(self.stepscope, self.folder / "idle") as (process, _):
                time.sleep(1)
                if seconds:
                    start_ms = cpu_ms(process.pid)
                    time.sleep(seconds)
                    name = f"Idle daemon's CPU in {seconds} s (ms)"
                    self.figures[name].append(cpu_ms(process.pid) - start_ms)
                beside = own_seconds(measure(workload))
            after = own_seconds(measure(workload))
            slowdown = 2 * beside / (before + after)
            self.figures["Slowdown of load switches beside it"].append(slowdown)

    def run(self, repeats: int) -> None:
        for _ in range(repeats):
            self.first_sample()
            self.sleepers()
            self.edges()
            self.idle_daemon()
        for name, values in self.figures.items():
            show(name, spread(values))
