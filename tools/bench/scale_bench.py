"""Measures how the profiler grows with its target, and what it costs the rest of the host."""
import os
import sys
import time
from collections import defaultdict
from pathlib import Path

from measuring import (WORKLOADS, Usage, cpu_ms, measure, report_of, running, show,
                       slowdowns_between_plain_runs, spread, status_mb)
from torch_bench import WARM_UP_S, endless_job

PROCESSES = [1, 10, 100]
SETTLING_S = 7
MEASURED_S = 5
FLOOD_HZ = "14999"
FLOOD_THREADS = 2
BYSTANDER_PAIRS = 4
BYSTANDER_TRIPS = "200000"


class ScaleBench:
    def __init__(self, stepscope: str, load: str, py_spy: str, folder: Path) -> None:
        self.stepscope = stepscope
        self.load = load
        self.py_spy = py_spy
        self.folder = folder
        self.path = str(folder / "scale.out")
        self.figures: dict[str, list[float]] = defaultdict(list)

    def attach(self, pid: int, *options: str) -> list[str]:
        return [self.stepscope, "attach", str(pid), "-q", "-o", self.path, *options]

    def crowd(self, processes: int) -> None:
        job_file = str(Path(__file__).with_name("crowd_job.py"))
        with running([sys.executable, job_file, str(processes)]) as job:
            time.sleep(1)
            commands = {"stepscope": self.attach(job.pid),
                        "py-spy": [self.py_spy, "record", "-s", "--nonblocking", "-r", "99", "-p",
                                   str(job.pid), "-o", self.path]}
            for tool, command in commands.items():
                with running(command) as profiler:
                    time.sleep(SETTLING_S)
                    settled_ms = cpu_ms(profiler.pid)
                    time.sleep(MEASURED_S)
                    further_ms = cpu_ms(profiler.pid) - settled_ms
                    for name, value in {
                        f"CPU in the first {SETTLING_S} s (ms)": settled_ms,
                        "CPU after that (% of a core)": further_ms / MEASURED_S / 10,
                        "Peak memory (MB)": status_mb(profiler.pid, "VmHWM"),
                        "Descriptors": len(os.listdir(f"/proc/{profiler.pid}/fd")),
                    }.items():
                        self.figures[f"{name}, {processes} processes: {tool}"].append(value)

    def flood(self, kind: str, command: list[str], warm_up_s: float = 1) -> None:
        """Samples each CPU as often as 150 CPUs would be at the default rate."""
        launcher = f'for copy in $(seq {FLOOD_THREADS}); do "$@" & done; wait'
        with running(["sh", "-c", launcher, "sh", *command]) as job:
            time.sleep(warm_up_s)
            seconds = SETTLING_S + MEASURED_S
            with running(self.attach(job.pid, "--hz", FLOOD_HZ, "--duration", f"{seconds}s")) as us:
                time.sleep(seconds - 1)
                tids = os.listdir(f"/proc/{us.pid}/task")
                threads_ms = [cpu_ms(us.pid, int(tid)) for tid in tids]
                us.wait()
        report = report_of(self.stepscope, self.path)
        samples = int(report["summary"]["sampleCount"])
        lost = sum(int(gap.get("lostSampleCount", 0)) for gap in report["gaps"])
        for name, value in {
            "Samples a second": samples / seconds,
            "Samples lost": lost,
            "The busiest thread (% of a core)": max(threads_ms) / (seconds - 1) / 10,
        }.items():
            self.figures[f"{name}, {kind} at {FLOOD_HZ} Hz"].append(value)

    def bystander(self) -> None:
        """A job that only switches, while an idle one is recorded."""
        workload = [self.load, "switches", BYSTANDER_TRIPS]
        with running(["sleep", "infinity"]) as idle:
            def beside() -> Usage:
                with running(self.attach(idle.pid)):
                    time.sleep(1)
                    return measure(workload)

            self.figures["Slowdown of load switches beside another's attachment"].extend(
                slowdowns_between_plain_runs(workload, [beside] * BYSTANDER_PAIRS))

    def run(self, frameworks_python: str, repeats: int) -> None:
        for _ in range(repeats):
            for processes in PROCESSES:
                self.crowd(processes)
            self.flood("load deep", [self.load, "deep", "1000000"])
            self.flood("python_load.py",
                       [sys.executable, str(WORKLOADS / "python_load.py"), "10000000"])
            self.flood("steady_torch.py", endless_job(frameworks_python, self.folder), WARM_UP_S)
            self.bystander()
        for name, values in self.figures.items():
            show(name, spread(values))
