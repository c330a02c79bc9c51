"""Measures the profiler's own CPU and memory on a PyTorch job with loaders, beside py-spy's."""
import shutil
import time
from collections import defaultdict
from pathlib import Path
from typing import Callable

from defaults_bench import JOBS
from measuring import daemon, measure, report_of, running, show, spread

SHORT_S = 2
LONG_S = 22
WARM_UP_S = 10


def endless_job(python: str, folder: Path) -> list[str]:
    """The command of steady_torch.py, with an epoch that outlasts the benchmark."""
    shutil.copy(JOBS / "truth.py", folder)
    job = folder / "steady_torch.py"
    job.write_text((JOBS / job.name).read_text().replace("32 * 1200", "32 * 1200 * 1000"))
    return [python, "-BW", "ignore", str(job)]


def rates_under_budget(attach: list[str], output: str, folder: Path) -> dict[str, float]:
    """The lowest, of CPU samples and of waits, that a daemon with the default config sets."""
    stepscope = attach[0]
    with daemon(stepscope, folder) as (_, socket):
        measure([*attach, "--socket", socket])
    report = report_of(stepscope, output)
    changes = [report["run"], *report.get("adjustments", [])]
    return {name: min(change[key] for change in changes for key in keys if change.get(key))
            for name, keys in {"CPU samples": ["hz"], "waits": ["hz", "waitHz"]}.items()}


def run(stepscope: str, python: str, py_spy: str, folder: Path, repeats: int) -> None:
    output = str(folder / "torch.out")
    figures: dict[str, list[float]] = defaultdict(list)
    with running(endless_job(python, folder)) as job:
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
        # These come last: reading a report grows this process, and with it each child's peak.
        for repeat in range(repeats):
            rates = rates_under_budget(commands["stepscope"](LONG_S), output,
                                       folder / f"daemon{repeat}")
            for kind, hz in rates.items():
                figures[f"Lowest rate of {kind} under the default budget (Hz)"].append(hz)
    for name, values in figures.items():
        show(name, spread(values))
