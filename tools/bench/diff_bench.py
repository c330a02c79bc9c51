"""Measures how far `stepscope diff --fail-over 5%` can be trusted, on pairs of real runs."""
import json
import subprocess
from pathlib import Path

from measuring import show, spread

PAIRS = 20
JOB = Path(__file__).with_name("diff_job.py")


def compare(stepscope: str, base: Path, new: Path) -> tuple[bool, bool, float, float]:
    """Whether the gate fails and names the planted function; the ratio judged, and the clock's."""
    done = subprocess.run([stepscope, "diff", str(base), str(new), "--fail-over", "5%", "--json"],
                          capture_output=True, check=False)
    difference = json.loads(done.stdout)
    return (done.returncode != 0,
            any("augment" in finding["text"] for finding in difference["findings"]),
            1 + difference["change"],
            int(difference["after"]["meanNs"]) / int(difference["before"]["meanNs"]))


def run(stepscope: str, python: str, folder: Path) -> None:
    files = {name: folder / f"{name}.steps" for name in ("identical", "base", "planted")}
    results: dict[str, list[tuple[bool, bool, float, float]]] = {"identical": [], "planted": []}
    for _ in range(PAIRS):
        for name, file in files.items():
            subprocess.run([stepscope, "run", "-q", "-o", str(file), "--", python, str(JOB),
                            *([name] if name == "planted" else [])], check=True)
        for name, pairs in results.items():
            pairs.append(compare(stepscope, files["base"], files[name]))
    for name, pairs in results.items():
        failed, named, judged, clocked = zip(*pairs)
        show(f"{name}: failed, named", f"{sum(failed)} and {sum(named)} of {PAIRS}")
        show(f"{name}: new / base, as judged", spread(list(judged)))
        show(f"{name}: new / base, by the clock", spread(list(clocked)))
