"""Measures how far `stepscope diff --fail-over 5%` can be trusted, on pairs of real runs."""
import json
import os
import subprocess
from pathlib import Path

from measuring import show, spread

PAIRS = 20
JOB = Path(__file__).with_name("diff_job.py")
EXIT_SLOWER = 3


def record_pair(stepscope: str, python: str, folder: Path, planted: bool,
                together: bool) -> list[str]:
    files = [str(folder / name) for name in ("base.steps", "new.steps")]
    cpu = str(max(os.sched_getaffinity(0)))
    runs = []
    for file in files:
        extra = ["planted"] if planted and file == files[1] else []
        runs.append(subprocess.Popen([stepscope, "run", "-q", "-o", file, "--", "taskset", "-c",
                                      cpu, python, str(JOB), *extra]))
        if not together:
            runs[-1].wait()
    for run in runs:
        run.wait()
    return files


def run(stepscope: str, python: str, folder: Path) -> None:
    for together in (False, True):
        for planted in (False, True):
            failed, named, changes = 0, 0, []
            for _ in range(PAIRS):
                files = record_pair(stepscope, python, folder, planted, together)
                done = subprocess.run([stepscope, "diff", *files, "--fail-over", "5%", "--json"],
                                      capture_output=True, check=False)
                difference = json.loads(done.stdout)
                failed += done.returncode == EXIT_SLOWER
                named += any("augment" in finding["text"] for finding in difference["findings"])
                changes.append(1 + difference["change"])
            name = (f"{'planted 10%' if planted else 'identical'}, "
                    f"{'side by side on one CPU' if together else 'one after the other'}")
            show(f"{name}: failed, named", f"{failed} and {named} of {PAIRS}")
            show(f"{name}: new / base", spread(changes))
