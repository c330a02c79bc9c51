"""Running a command, and saying what it used."""
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass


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


def show(name: str, figure: str) -> None:
    print(f"{name:64}{figure:>26}", flush=True)


def spread(values: list[float]) -> str:
    middle = statistics.median(values)
    digits = 3 if middle < 2 else 1 if middle < 100 else 0
    return f"{middle:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"
