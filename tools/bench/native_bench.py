"""Measures what stepscope costs a native job, beside perf."""
import os
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Callable

from measuring import (Usage, measure, own_seconds, report_of, slowdowns_between_plain_runs,
                       spread)
from twins import twins_of

HZ = "999"
SHORT_ROUNDS = 4000
TURN_ROUNDS = 15
TWIN_SECONDS = 5
PAIRS_PER_REPEAT = 4
SWITCH_TRIPS = 400_000
STEP_ROUNDS = 500
CALLS_PER_ROUND = 64
# The workload's stacks are larger than perf's default copy of 8 KiB.
PERF_OPTIONS = ["-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf,16384"]


@dataclass
class Profiled:
    """One recording and its report."""

    profiler_cpu_s: float
    samples: int
    size: int
    peak_mb: float


def profiled(record: Usage, report: Usage, samples: int, path: str) -> Profiled:
    cpu_s = record.cpu_s - own_seconds(record, "cpu_s") + report.cpu_s
    return Profiled(cpu_s, samples, os.path.getsize(path), max(record.peak_mb, report.peak_mb))


class NativeBench:
    def __init__(self, stepscope: str, load: str, folder: str) -> None:
        self.stepscope = stepscope
        self.load = load
        self.path = os.path.join(folder, "recording")
        self.figures: dict[tuple[str, str], list[float]] = defaultdict(list)

    def ours(self, *options: str) -> list[str]:
        return [self.stepscope, "run", "-q", "-o", self.path, *options, "--"]

    def perf(self, *options: str) -> list[str]:
        return ["perf", "record", "-q", "-N", "-o", self.path, *options, "--"]

    def deep(self, rounds: int) -> list[str]:
        return [self.load, "deep", str(rounds)]

    def with_stepscope(self, rounds: int) -> Profiled:
        record = measure(self.ours("--hz", HZ) + self.deep(rounds))
        report = measure([self.stepscope, "report", self.path])
        samples = int(report_of(self.stepscope, self.path)["summary"]["sampleCount"])
        return profiled(record, report, samples, self.path)

    def with_perf(self, rounds: int) -> Profiled:
        record = measure(self.perf(*PERF_OPTIONS) + self.deep(rounds))
        report = measure(["perf", "report", "-i", self.path, "--stdio"])
        listing = measure(["perf", "script", "-i", self.path, "-F", "tid", "-G"])
        return profiled(record, report, len(listing.output.splitlines()), self.path)

    def sampling(self, long_rounds: int) -> None:
        tools: dict[str, Callable[[int], Profiled]] = {
            "stepscope": self.with_stepscope,
            "peer": self.with_perf,
        }
        for tool, profile in tools.items():
            short, long = profile(SHORT_ROUNDS), profile(long_rounds)
            further = long.samples - short.samples
            for name, value in {
                "CPU per further sample, record plus report (us)":
                    (long.profiler_cpu_s - short.profiler_cpu_s) / further * 1e6,
                f"CPU for a run of {SHORT_ROUNDS} rounds (ms)": short.profiler_cpu_s * 1e3,
                "Recording per further sample (bytes)": (long.size - short.size) / further,
                "Peak memory (MB)": long.peak_mb,
            }.items():
                self.figures[name, tool].append(value)

    def deep_slowdown(self) -> None:
        out = ["-q", "-o", self.path]
        name = "Target slowdown, load deep at 999 Hz"
        with twins_of([self.load, "turns", str(TURN_ROUNDS)]) as twins:
            ours = twins.slowdown(
                lambda pid: [self.stepscope, "attach", pid, *out, "--hz", HZ], TWIN_SECONDS)
            timer = twins.timer_slowdown(int(HZ))
            self.figures[name, "stepscope"].append(ours * timer)
            self.figures["  of which a bare timer", "stepscope"].append(timer)
            self.figures[name, "peer"].append(twins.slowdown(
                lambda pid: ["perf", "record", "-N", "-p", pid, *out, *PERF_OPTIONS], TWIN_SECONDS))

    def switches_slowdown(self) -> None:
        """A twin would pass the same tracepoints, so short runs go between plain ones instead."""
        workload = [self.load, "switches", str(SWITCH_TRIPS)]
        tools = {
            "stepscope": self.ours(),
            "peer": self.perf("-e", "cpu-clock", "-F", "99", "--switch-events"),
        }
        turns = list(tools) * PAIRS_PER_REPEAT
        runs = [partial(measure, tools[tool] + workload) for tool in turns]
        for tool, slowdown in zip(turns, slowdowns_between_plain_runs(workload, runs)):
            self.figures["Target slowdown, load switches at 99 Hz", tool].append(slowdown)

    def stepping(self) -> None:
        workload = self.deep(STEP_ROUNDS)
        alone = own_seconds(measure(workload), "cpu_s")
        probed = own_seconds(measure(self.ours("--step", "descend") + workload), "cpu_s")
        per_step_us = (probed - alone) / (STEP_ROUNDS * CALLS_PER_ROUND) * 1e6
        self.figures["Target's CPU per exact step (us)", "stepscope"].append(per_step_us)

    def unwinding(self, program: str) -> None:
        for tool, figure in zip(["stepscope", "peer"], measure([program]).output.split()):
            self.figures["Warm unwinding; libunwind (ns a frame)", tool].append(float(figure))

    def run(self, unwind_bench: str, repeats: int, long_rounds: int) -> None:
        for repeat in range(repeats):
            print(f"Native, round {repeat + 1} of {repeats}", file=sys.stderr)
            self.sampling(long_rounds)
            self.unwinding(unwind_bench)
            self.deep_slowdown()
            self.switches_slowdown()
            self.stepping()
        print(f"{'Median (least to most)':48}{'stepscope':>26}{'perf':>28}  perf/stepscope")
        for name in dict.fromkeys(name for name, _ in self.figures):
            ours, peer = self.figures[name, "stepscope"], self.figures.get((name, "peer"))
            line = f"{name:48}{spread(ours):>26}"
            if peer:
                ratio = statistics.median(peer) / statistics.median(ours)
                line += f"{spread(peer):>28}  {ratio:14.2f}"
            print(line)
