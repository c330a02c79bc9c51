"""Measures how much slower whole jobs run under `stepscope run`, with no options.

A machine's speed can wander by more than that. So two copies of a job start together on one CPU,
where both meet the same speed, and one of them is profiled. Their CPU times are compared.
"""
import os
import re
import subprocess
import sys
from pathlib import Path

from measuring import show, spread
from twins import twins_of

JOBS = Path(__file__).resolve().parents[2] / "tests/jobs"
PYTHON_JOBS = ["steady_torch", "lightning_fit", "transformers_trainer", "hf_checkpoint",
               "array_copies"]
DEEP_ROUNDS = 5000
DEFAULT_HZ = 99
TURN_ROUNDS = 15
# Prints the CPU time of the job and its children, without the profiler's.
TIMED = ["bash", "-c", '"$@" >/dev/null 2>&1 && times', "bash"]


def cpu_seconds(job: subprocess.Popen[str]) -> float:
    output = job.communicate()[0]
    if job.returncode != 0:
        sys.exit(f"bench: {job.args!r} failed")
    return sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", output))


def slowdown(profiler: list[str], job: list[str]) -> float:
    cpus = sorted(os.sched_getaffinity(0))
    pinned = ["taskset", "-c", str(cpus[-1]), *TIMED, *job]
    environment = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", PYTHONHASHSEED="0", LC_ALL="C")
    profiled, plain = (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        for command in (["taskset", "-c", str(cpus[0]), *profiler, *pinned], pinned))
    return cpu_seconds(profiled) / cpu_seconds(plain)


def run(stepscope: str, load: str, python: str, folder: Path, repeats: int) -> None:
    profiler = [stepscope, "run", "-q", "-o", str(folder / "defaults.steps"), "--"]
    jobs = {name: [python, str(JOBS / f"{name}.py")] for name in PYTHON_JOBS}
    jobs["load deep"] = [load, "deep", str(DEEP_ROUNDS)]
    with twins_of([load, "turns", str(TURN_ROUNDS)]) as twins:
        timer = twins.timer_slowdown(DEFAULT_HZ)
    for name, job in jobs.items():
        show(f"{name}: CPU time profiled / alone",
             spread([slowdown(profiler, job) * timer for _ in range(repeats)]))
    show("The method's error: lightning_fit alone / alone",
         spread([slowdown([], jobs["lightning_fit"]) for _ in range(repeats)]))
