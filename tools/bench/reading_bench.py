"""Measures the memory that it takes to read a recording, at two lengths."""
import subprocess
from pathlib import Path

from measuring import measure, show

LENGTHS = [100_000, 10_000_000]
COMMANDS = ["report", "report --json", "export --format otlp-traces"]


def run(stepscope: str, long_recording: str, folder: Path) -> None:
    recording = folder / "long.steps"
    for steps in LENGTHS:
        with recording.open("wb") as out:
            subprocess.run([long_recording, str(steps)], stdout=out, check=True)
        for command in COMMANDS:
            usage = measure(["sh", "-c", 'exec "$@" >/dev/null', "sh", stepscope,
                             *command.split(), str(recording)])
            show(f"{command}, {steps:,} steps", f"{usage.peak_mb:.0f} MB, {usage.cpu_s:.1f} s")
    recording.unlink()
