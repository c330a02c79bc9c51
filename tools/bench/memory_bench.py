"""Watches the memory of daemons that record for a long time."""
import contextlib
import os
import time
from pathlib import Path

from measuring import WORKLOADS, daemon, measure, running, show, status_mb

READINGS = 10


def run(stepscope: str, load: str, torch_python: str, folder: Path, minutes: float) -> None:
    jobs = {"load deep at 999 Hz": ([load, "deep", "100000000"], ["--hz", "999"])}
    if os.path.exists(torch_python):
        jobs["torch_train.py"] = ([torch_python, str(WORKLOADS / "torch_train.py"), "1000000"], [])
    with contextlib.ExitStack() as stack:
        daemons = {}
        for number, (name, (command, options)) in enumerate(jobs.items()):
            process, socket = stack.enter_context(daemon(stepscope, folder / f"memory{number}"))
            job = stack.enter_context(running(command))
            measure([stepscope, "attach", str(job.pid), "--socket", socket, "--background",
                     *options])
            daemons[name] = (process.pid, socket, job.pid)
        levels: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(READINGS):
            time.sleep(60 * minutes / READINGS)
            for name, (pid, _, _) in daemons.items():
                levels[name].append(status_mb(pid, "VmRSS"))
        for name, (pid, socket, job_pid) in daemons.items():
            show(f"Daemon's peak memory on {name} (MB)", f"{status_mb(pid, 'VmHWM'):.0f}")
            print(f"  every {minutes / READINGS:g} minutes:", *(f"{mb:.0f}" for mb in levels[name]))
            # This fails if the run has ended early.
            measure([stepscope, "detach", str(job_pid), "--socket", socket])
