"""Measures the profiler's own CPU and memory on a PyTorch job with loaders, beside py-spy's."""
import shutil
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Callable

from defaults_bench import JOBS
from measuring import measure, running, show, spread

SHORT_S = 2
LONG_S = 22
WARM_UP_S = 10


def endless_job(folder: Path) -> Path:
    """steady_torch.py, with an epoch that outlasts the benchmark."""
    shutil.copy(JOBS / "truth.py", folder)
    job = folder / "steady_torch.py"
    job.write_text((JOBS / job.name).read_text().replace("32 * 1200", "32 * 1200 * 1000"))
    return job


def run(stepscope: str, python: str, py_spy: str, folder: Path, repeats: int) -> None:
    output = str(folder / "torch.out")
    figures: dict[str, list[float]] = defaultdict(list)
    with running([python, "-BW", "ignore", str(endless_job(folder))], subprocess.DEVNULL) as job:
        time.sleep(WARM_UP_S)
        commands: dict[str, Callable[[int], list[str]]] = {
            "stepscope": lambda seconds: [stepscope, "attach", str(job.pid), "-o", output,
                                          "--duration", f"{seconds}s"],
            "py-spy": lambda seconds: [py_spy, "record", "-s", "--nonblocking", "-r", "99", "-p",
                                       str(job.pid), "-o", output, "-d", str(seconds)]}
        for _ in range(repeats):
            start, further = {}, {}
            for tool, command in commands.items():
                short, long = measure(command(SHORT_S)), measure(command(LONG_S))
                start[tool] = short.cpu_s
                further[tool] = (long.cpu_s - short.cpu_s) / (LONG_S - SHORT_S)
                figures[f"CPU of a {SHORT_S} s attach: {tool} (s)"].append(short.cpu_s)
                figures[f"CPU in each further second: {tool} (% of a core)"].append(
                    100 * further[tool])
                figures[f"Peak memory in {SHORT_S} s: {tool} (MB)"].append(short.peak_mb)
                figures[f"Peak memory in {LONG_S} s: {tool} (MB)"].append(long.peak_mb)
            figures[f"A {SHORT_S} s attach, stepscope / py-spy"].append(
                start["stepscope"] / start["py-spy"])
            figures["Each further second, py-spy / stepscope"].append(
                further["py-spy"] / further["stepscope"])
    for name, values in figures.items():
        show(name, spread(values))
