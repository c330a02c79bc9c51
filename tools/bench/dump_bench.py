"""Measures how long a dump takes, from the command's start to its end, beside py-spy's."""
import statistics
import subprocess
import tarfile
import time
from pathlib import Path

from measuring import WORKLOADS, running, show, spread

DUMPS_PER_REPEAT = 20


def milliseconds_of(command: list[str]) -> float | None:
    """Nothing if it fails, as py-spy does when it meets a thread at a bad moment."""
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=False)
    return 1000 * (time.perf_counter() - start) if done.returncode == 0 else None


def compare(title: str, job: list[str], dumpers: dict[str, list[str]], repeats: int) -> None:
    medians: dict[str, list[float]] = {name: [] for name in dumpers}
    with running(job, output=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.readline()
        for _ in range(repeats):
            rounds = [[milliseconds_of([*words, str(process.pid)]) for words in dumpers.values()]
                      for _ in range(DUMPS_PER_REPEAT)]
            for name, times in zip(dumpers, zip(*rounds)):
                medians[name].append(statistics.median(one for one in times if one is not None))
    for name, times_ms in medians.items():
        show(f"{title}: {name}, ms", spread(times_ms))
    ours, *_, peers = medians.values()
    ratios = [own / peer for own, peer in zip(ours, peers)]
    show(f"{title}: the tarball's / py-spy's (goal 1)", spread(ratios))


def run(programs: Path, py_spy: str, torch_python: str, folder: Path, repeats: int) -> None:
    with tarfile.open(next(programs.parent.glob("stepscope-*.tar.gz"))) as tarball:
        tarball.extractall(folder / "tarball")
    dumpers = {
        "the tarball's dump": [str(next(folder.glob("tarball/*/bin/stepscope"))), "dump"],
        "the .deb's dump": [str(programs / "stepscope"), "dump"],
        "py-spy dump --native": [py_spy, "dump", "--native", "--pid"],
    }
    for title, python, script in [("A small script", "/usr/bin/python3", "python_steps.py"),
                                  ("PyTorch", torch_python, "torch_train.py")]:
        compare(title, [python, "-u", str(WORKLOADS / script), "100000"], dumpers, repeats)
