"""Running a command, and saying what it used."""
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

WORKLOADS = Path(__file__).resolve().parents[2] / "tests/workloads"


@dataclass
class Usage:
    """What a command and its children used."""

    cpu_s: float
    peak_mb: float
    output: str


def measure(command: list[str]) -> Usage:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            errors.seek(0)
            sys.exit(f"bench: {' '.join(command)} failed:\n{errors.read().decode()}")
        out.seek(0)
        # A large report is left unread: a child's peak memory starts from its parent's.
        output = out.read(1 << 20).decode(errors="replace")
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def own_seconds(usage: Usage, clock: str = "wall_s") -> float:
    """The time that the workload printed for itself."""
    return float(json.loads(usage.output)[clock])


def slowdowns_between_plain_runs(workload: list[str], disturbed: Iterable[Callable[[], Usage]]
                                 ) -> Iterator[float]:
    """Each disturbed run's time, over the mean of the plain runs before and after it."""
    before = own_seconds(measure(workload))
    for run in disturbed:
        seconds = own_seconds(run())
        after = own_seconds(measure(workload))
        yield 2 * seconds / (before + after)
        before = after


def without_errors(command: list[str]) -> list[str]:
    """The same command, with its standard error dropped."""
    return ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", *command]


def show(name: str, figure: str) -> None:
    print(f"{name:64}{figure:>26}", flush=True)


def spread(values: list[float]) -> str:
    middle = statistics.median(values)
    digits = 3 if middle < 2 else 1 if middle < 100 else 0
    return f"{middle:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def report_of(stepscope: str, recording: str) -> Any:
    return json.loads(subprocess.check_output([stepscope, "report", recording, "--json"]))


def cpu_ms(pid: int, tid: int | None = None) -> float:
    """Of one thread, or of all that are alive."""
    stats = Path(f"/proc/{pid}/task").glob(f"{tid or '*'}/schedstat")
    return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e6


def status_mb(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


@contextlib.contextmanager
def running(command: list[str], output: int = subprocess.DEVNULL,
            source: int | None = None) -> Iterator[subprocess.Popen[str]]:
    """A process that is ended, with its children, as the block ends."""
    with subprocess.Popen(command, stdin=source, stdout=output, text=True,
                          process_group=0) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@contextlib.contextmanager
def daemon(stepscope: str, folder: Path) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """A daemon with the default config, and its socket."""
    folder.mkdir(exist_ok=True)
    socket = folder / "socket"
    (folder / "config").touch()
    command = [stepscope + "d", "--socket", str(socket), "--state-dir", str(folder / "state"),
               "--config", str(folder / "config")]
    with running(without_errors(command)) as process:
        while not socket.exists():
            if process.poll() is not None:
                sys.exit("bench: the daemon did not start; stepscope doctor says what it lacks")
            time.sleep(0.01)
        yield process, str(socket)
