"""Measures the memory and the time that it takes to read a long recording."""
import subprocess
import time
from pathlib import Path

from measuring import measure, running, show, spread, without_errors

LENGTHS = [100_000, 10_000_000]
VIEWED_STEPS = 1_000_000
COMMANDS = ["report", "report --json", "export --format otlp-traces"]


def write(long_recording: str, steps: int, path: Path) -> None:
    with path.open("wb") as out:
        subprocess.run([long_recording, str(steps)], stdout=out, check=True)


def time_view(stepscope: str, long_recording: str, folder: Path, repeats: int) -> None:
    """Its peer is `report`, which reads and analyses the same file but stores nothing."""
    recording = folder / "viewed.steps"
    write(long_recording, VIEWED_STEPS, recording)
    ready_s, report_s = [], []
    for _ in range(repeats):
        start = time.monotonic()
        with running(without_errors([stepscope, "view", str(recording)]), subprocess.PIPE) as view:
            assert view.stdout is not None and view.stdout.readline().startswith("http")
            ready_s.append(time.monotonic() - start)
        start = time.monotonic()
        measure([stepscope, "report", str(recording)])
        report_s.append(time.monotonic() - start)
    show(f"view of {VIEWED_STEPS:,} steps, until its address (s)", spread(ready_s))
    show("report of the same (s)", spread(report_s))
    recording.unlink()


def run(stepscope: str, long_recording: str, folder: Path) -> None:
    recording = folder / "long.steps"
    for steps in LENGTHS:
        write(long_recording, steps, recording)
        for command in COMMANDS:
            usage = measure(["sh", "-c", 'exec "$@" >/dev/null', "sh", stepscope,
                             *command.split(), str(recording)])
            show(f"{command}, {steps:,} steps", f"{usage.peak_mb:.0f} MB, {usage.cpu_s:.1f} s")
    recording.unlink()
