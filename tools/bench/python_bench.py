"""Measures what stepscope costs a Python job. docs/performance.md explains the method."""
import contextlib
import json
import os
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path

from measuring import measure, own_seconds, spread

PYTHON = "/usr/bin/python3"
WORKLOADS = Path(__file__).resolve().parents[2] / "tests" / "workloads"
LOAD = [PYTHON, str(WORKLOADS / "python_load.py")]
HZ = "999"
# A shared host changes its speed within a second, so there are many short runs.
ROUNDS = "400"
RUNS_PER_REPEAT = 15
STEP_ROUNDS = 100
CALLS_PER_ROUND = 500


def fastest_fifth(times: list[float]) -> float:
    return statistics.mean(sorted(times)[:max(1, len(times) // 5)])


def show(name: str, figure: str) -> None:
    print(f"{name:64}{figure:>26}")


def peak_mb(command: list[str]) -> float:
    """Of the command's own process, without its children."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak_kb = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = int(status.split("VmHWM:")[1].split()[0])
        time.sleep(0.02)
    if process.returncode != 0:
        raise SystemExit(f"bench: {' '.join(command)} failed")
    return peak_kb / 1024


class PythonBench:
    def __init__(self, stepscope: str, path: str) -> None:
        self.path = path
        self.run = [stepscope, "run", "-q", "-o", path]

    def sampling(self, py_spy: str, repeats: int) -> None:
        tools = {
            "stepscope, mixed stacks": [*self.run, "--hz", HZ, "--"],
            "perf, no stacks: the timer's own cost":
                ["perf", "record", "-q", "-N", "-o", self.path, "-e", "cpu-clock", "-F", HZ, "--"],
        }
        times: dict[str, list[float]] = defaultdict(list)
        for _ in range(repeats * RUNS_PER_REPEAT):
            for name, prefix in {"alone": [], **tools}.items():
                times[name].append(own_seconds(measure([*prefix, *LOAD, ROUNDS])))
        alone = fastest_fifth(times["alone"])
        print(f"\nSlowdown of python_load.py at {HZ} Hz, from the fastest fifth of each tool's runs")
        for name in tools:
            show(f"  {name}", f"{fastest_fifth(times[name]) / alone:.3f}")
        if not os.path.exists(py_spy):
            show("  py-spy --native", "needs ./dev pythons")
            return
        spy = [py_spy, "record", "--native", "-r", HZ, "-o", self.path, "--", *LOAD, ROUNDS]
        # It mixes its own words with the job's, and may fail as the job exits.
        output = subprocess.run(spy, capture_output=True, text=True, check=False).stdout
        seconds = json.loads(output[output.index("{"):output.index("}") + 1])["wall_s"]
        show("  py-spy --native, one run", f"{seconds / alone:.3f}")

    def stepping(self, repeats: int) -> None:
        workload = [*LOAD, str(STEP_ROUNDS)]
        calls = STEP_ROUNDS * CALLS_PER_ROUND
        costs = []
        for _ in range(repeats):
            alone = own_seconds(measure(workload), "cpu_s")
            watched = own_seconds(measure([*self.run, "--step", "path_a", "--", *workload]), "cpu_s")
            costs.append((watched - alone) / calls * 1e6)
        show("Target's CPU per exact Python step (us)", spread(costs))

    def training(self, torch_python: str) -> None:
        name = "Profiler's peak memory on torch_train.py, --loop (MB)"
        if not os.path.exists(torch_python):
            show(name, "needs ./dev pythons")
            return
        job = [torch_python, str(WORKLOADS / "torch_train.py"), "200"]
        show(name, f"{peak_mb([*self.run, '--loop', 'torch_train.py:42', '--', *job]):.0f}")
