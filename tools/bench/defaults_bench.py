"""Measures how much slower whole jobs run under `stepscope run`, with no options.

A machine's speed can wander by more than that. So two copies of a job start together on one CPU,
where both meet the same speed, and one of them is profiled. Their CPU times are compared.
"""
import json
import os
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
TIMED = [sys.executable, "-I", str(Path(__file__).with_name("timed_job.py"))]
# glibc moves these thresholds as a job runs, so the page faults of two copies can differ by half.
STEADY_MALLOC = f"glibc.malloc.trim_threshold={1 << 30}:glibc.malloc.mmap_threshold={1 << 25}"


def cpu_seconds(job: subprocess.Popen[str]) -> dict[str, float]:
    output = job.communicate()[0]
    if job.returncode != 0:
        sys.exit(f"bench: {job.args!r} failed")
    return dict(json.loads(output))


def slowdown(profiler: list[str], job: list[str]) -> dict[str, float]:
    """The ratios for the main thread, and for all threads and processes."""
    cpus = sorted(os.sched_getaffinity(0))
    pinned = ["taskset", "-c", str(cpus[-1]), *TIMED, *job]
    environment = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", PYTHONHASHSEED="0", LC_ALL="C",
                       GLIBC_TUNABLES=STEADY_MALLOC)
    copies = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                         env=environment)
        for command in (["taskset", "-c", str(cpus[0]), *profiler, *pinned], pinned)]
    for copy in copies:
        assert copy.stdout
        copy.stdout.readline()
    for copy in copies:
        assert copy.stdin
        print(file=copy.stdin, flush=True)
    profiled, plain = map(cpu_seconds, copies)
    return {threads: profiled[threads] / plain[threads] for threads in plain}


def show_ratios(name: str, ratios: list[dict[str, float]], factor: float = 1) -> None:
    show(f"{name}, main thread", spread([ratio["main"] * factor for ratio in ratios]))
    show(f"{name}, all threads", spread([ratio["all"] * factor for ratio in ratios]))


def run(stepscope: str, load: str, python: str, folder: Path, repeats: int) -> None:
    profiler = [stepscope, "run", "-q", "-o", str(folder / "defaults.steps"), "--"]
    jobs = {name: [python, str(JOBS / f"{name}.py")] for name in PYTHON_JOBS}
    jobs["load deep"] = [load, "deep", str(DEEP_ROUNDS)]
    with twins_of([load, "turns", str(TURN_ROUNDS)]) as twins:
        timer = twins.timer_slowdown(DEFAULT_HZ)
    for name, job in jobs.items():
        show_ratios(f"{name}: CPU profiled / alone",
                    [slowdown(profiler, job) for _ in range(repeats)], timer)
    show_ratios("The method's error: steady_torch alone",
                [slowdown([], jobs["steady_torch"]) for _ in range(repeats)])
