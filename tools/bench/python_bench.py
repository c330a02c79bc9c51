"""Measures what stepscope costs a Python job. docs/performance.md explains the method."""
import contextlib
import os
import subprocess
import time
from collections import defaultdict

from measuring import WORKLOADS, measure, own_seconds, report_of, show, spread, status_mb
from twins import Profiler, twins_of

PYTHON = "/usr/bin/python3"
LOAD = [PYTHON, str(WORKLOADS / "python_load.py")]
HZ = "999"
# The workloads in turns, for twins.py.
LOAD_IN_TURNS = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
import python_load
for _ in sys.stdin:
    start = time.monotonic()
    for _ in range(20):
        python_load.descend(30)
    print(json.dumps({"wall_s": time.monotonic() - start}), flush=True)
"""
# A turn is a step, which ends by printing.
TRAINING_IN_TURNS = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
import torch_train
def begin_turn():
    global start
    sys.stdin.readline()
    start = time.monotonic()
def end_turn(*_, **__):
    print(json.dumps({"wall_s": time.monotonic() - start}), flush=True)
    begin_turn()
torch_train.print = end_turn
begin_turn()
torch_train.main(1_000_000)
"""
# Left to itself, malloc gives each copy its own rate of page faults, which outweighs a profiler.
STEADY_HEAP = ["env", "MALLOC_TRIM_THRESHOLD_=1000000000", "MALLOC_MMAP_THRESHOLD_=30000000"]
STEP_ROUNDS = 100
CALLS_PER_ROUND = 500
DEFAULT_HZ = 99


def show_slowdowns(title: str, job: list[str], hz: int, ours: Profiler, py_spy: Profiler | None,
                   seconds: float, repeats: int) -> None:
    figures: dict[str, list[float]] = defaultdict(list)
    with twins_of([*job, str(WORKLOADS)]) as twins:
        for _ in range(repeats):
            timer = twins.timer_slowdown(hz)
            figures["stepscope"].append(twins.slowdown(ours, seconds) * timer)
            figures["of which the timer"].append(timer)
            if py_spy:
                figures["py-spy"].append(twins.slowdown(py_spy, seconds / 4))
            figures["no profiler"].append(twins.slowdown(lambda _: [], seconds / 2))
    print(title)
    for name, values in figures.items():
        show(f"  {name}", spread(values))


def peak_mb(command: list[str]) -> float:
    """Of the command's own process, without its children."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            peak = status_mb(process.pid, "VmHWM")
        time.sleep(0.02)
    if process.returncode != 0:
        raise SystemExit(f"bench: {' '.join(command)} failed")
    return peak


class PythonBench:
    def __init__(self, stepscope: str, path: str) -> None:
        self.stepscope = stepscope
        self.path = path
        self.run = [stepscope, "run", "-q", "-o", path]

    def attach(self, *options: str) -> Profiler:
        return lambda pid: [self.stepscope, "attach", pid, "-q", "-o", self.path, *options]

    def peer(self, *command: str) -> Profiler:
        return lambda pid: [*command, "-p", pid, "-o", self.path]

    def sampling(self, py_spy: str, repeats: int) -> None:
        peer = self.peer(py_spy, "record", "--native", "-r", HZ) if os.path.exists(py_spy) else None
        show_slowdowns(f"Slowdown of python_load.py at {HZ} Hz, with Python and native stacks",
                       [PYTHON, "-B", "-c", LOAD_IN_TURNS], int(HZ), self.attach("--hz", HZ), peer,
                       seconds=8, repeats=repeats)

    def stepping(self, repeats: int) -> None:
        workload = [*LOAD, str(STEP_ROUNDS)]
        calls = STEP_ROUNDS * CALLS_PER_ROUND
        costs = []
        for _ in range(repeats):
            alone = own_seconds(measure(workload), "cpu_s")
            watched = measure(
                [*self.run, "--step", "path_a", "--max-overhead", "1000%", "--", *workload])
            costs.append((own_seconds(watched, "cpu_s") - alone) / calls * 1e6)
        show("Target's CPU per exact Python step (us)", spread(costs))

    def discovering(self, repeats: int) -> None:
        job = ["--", PYTHON, str(WORKLOADS / "python_steps.py"), "200"]

        def cost(options: list[str]) -> float:
            measure([*self.run, *options, *job])
            return float(report_of(self.stepscope, self.path)["summary"]["cost"]["profilerCpuNs"])

        ratios = [cost([]) / cost(["--loop", "python_steps.py:46"]) for _ in range(repeats)]
        show("Profiler's CPU with discovery / with --loop", spread(ratios))

    def training(self, py_spy: str, torch_python: str, repeats: int) -> None:
        command = [torch_python, str(WORKLOADS / "torch_train.py")]
        loop = ["--loop", "torch_train.py:42"]
        show("Profiler's peak memory on torch_train.py (MB)",
             f"{peak_mb([*self.run, *loop, '--', *command, '200']):.0f}")
        show_slowdowns("Slowdown of torch_train.py at defaults; py-spy takes no native frames",
                       [*STEADY_HEAP, torch_python, "-B", "-c", TRAINING_IN_TURNS], DEFAULT_HZ,
                       self.attach(*loop), self.peer(py_spy, "record", "-s"),
                       seconds=25, repeats=repeats)

    def run_all(self, py_spy: str, torch_python: str, repeats: int) -> None:
        self.sampling(py_spy, repeats)
        self.stepping(repeats)
        self.discovering(repeats)
        if os.path.exists(torch_python) and os.path.exists(py_spy):
            self.training(py_spy, torch_python, repeats)
        else:
            show("torch_train.py", "needs ./dev pythons")
