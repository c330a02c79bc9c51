"""Profiles jobs with no flags, and holds each report against what the job printed about itself.

Usage: python3 check.py [--bin DIR] [--python PATH] [--socket PATH] [JOB...]

A job's entry in jobs.toml gives its right result:
  cause   one of these words is in the first two findings; without it, no cause is needed
  period  that finding has this period
  never   none of these words is in any finding
  windows time windows will do in place of steps
Otherwise the steps must be within 2% of the true count, and no finding may be false.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUNNERS = {".java": "java", ".js": "node"}


def span(step):
    start = int(step.get("start_unix_ns") or step["startUnixNs"])
    return start, start + int(step.get("wall_ns") or step["wallNs"])


def main_steps(truth, report):
    """The main series' steps that lie among the true ones, wherever each puts its boundary."""
    first, last = min(span(t)[0] for t in truth), max(span(t)[1] for t in truth)
    series = report["summary"]["mainSeries"]
    return [
        s
        for s in report["steps"]
        if s["name"] == series != "window" and first <= sum(span(s)) // 2 <= last
    ]


def is_true(finding, truth, report):
    """Whether the job's own record bears the finding out."""
    walls = [t["wall_ns"] for t in truth]
    if finding["kind"] in ("KIND_HANG", "KIND_STUCK"):
        return max(walls) > 1.5e9
    if finding["kind"] in ("KIND_TREND", "KIND_SHIFT"):
        size = max(len(walls) // 12, 3)
        levels = [
            statistics.median(walls[i:][:size]) for i in range(0, len(walls) - size + 1, size)
        ]
        claimed = 1 + abs(int(finding["extraNs"])) / max(int(finding["typicalNs"]), 1)
        return max(levels) / min(levels) > max(1.15, claimed / 2)
    if finding["kind"] == "KIND_SLOW_STEPS":
        ordered, margin = sorted(map(span, truth)), int(finding["extraNs"]) / 3
        usual = statistics.quantiles(walls, n=4)[0]
        slow = [(start, end) for start, end in ordered if end - start > usual + margin]
        slow += [(a[1], b[0]) for a, b in zip(ordered, ordered[1:]) if b[0] - a[1] > margin]
        blamed = [
            span(s)
            for s in report["steps"]
            if s["name"] == finding["series"] and s["index"] in finding["stepIndexes"]
        ]
        blamed = [
            (start, end)
            for start, end in blamed
            if start >= ordered[0][0] and end <= ordered[-1][1]
        ]
        return sum(
            any(start < b and a < end for a, b in slow) for start, end in blamed
        ) >= 0.8 * len(blamed)
    return True


def judge(entry, truth, report):
    """What falls short, by kind: 'steps', 'false' and 'cause'."""
    faults, findings = {}, report["findings"]
    count = len(main_steps(truth, report))
    if abs(count - len(truth)) > max(0.02 * len(truth), 1) and not (
        entry.get("windows") and count == 0
    ):
        faults["steps"] = f"{count} steps of {len(truth)}"
    for finding in findings:
        if not is_true(finding, truth, report) or any(
            word in finding["text"] for word in entry.get("never", [])
        ):
            faults.setdefault("false", f"false: {finding['text'][:110]}")
    if cause := entry.get("cause"):
        right = [f for f in findings[:2] if any(word in f["text"] for word in cause)]
        if not right:
            texts = [f["text"] for f in findings]
            faults["cause"] = f"{cause[0]} is not blamed in the first two of {texts}"
        elif "period" in entry and all(f["period"] != entry["period"] for f in right):
            faults["cause"] = f"period {right[0]['period']}, not {entry['period']}"
    return faults


def entries(folder):
    return tomllib.loads((folder / "jobs.toml").read_text())


def command(folder, name, python):
    source = next(folder.glob(name + ".*"))
    return [RUNNERS.get(source.suffix, str(python)), str(source)]


def run(words):
    """The true steps that a command printed."""
    environment = dict(os.environ, PYTHONPATH=str(HERE), PYTHONDONTWRITEBYTECODE="1")
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, env=environment, timeout=180
    )
    if done.returncode:
        sys.exit(f"{words[-1]} exited with {done.returncode}: {done.stderr[-300:]}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"index"')]


def profile(cli, job, recording, options=()):
    truth = run([cli, "run", "-q", *options, "-o", recording, "--", *job])
    return truth, json.loads(subprocess.check_output([cli, "report", recording, "--json"]))


def save_trace(cli, recording, truth, stem):
    """For steps/discovery/replay_test.cc. The true steps are put on the trace's clock."""
    export = [cli, "export", recording, "--format", "discovery-trace", "-o", f"{stem}.trace"]
    subprocess.run(export, check=True)
    offset = time.time_ns() - time.monotonic_ns()
    Path(f"{stem}.truth").write_text(
        "".join(f"{t['start_unix_ns'] - offset} {t['wall_ns']}\n" for t in truth)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--bin", type=Path, default=Path("out/bin"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--socket", help="profile through this daemon")
    parser.add_argument("--keep", type=Path, help="leave the recordings here")
    parser.add_argument("--traces", type=Path, help="save what discovery saw here")
    parser.add_argument("--no-causes", action="store_true", help="judge steps and false findings")
    parser.add_argument("jobs", nargs="*")
    options = parser.parse_args()
    jobs, failed, cli = entries(HERE), 0, options.bin / "stepscope"
    flags = ["--socket", options.socket] if options.socket else []
    flags += ["--trace-discovery"] if options.traces else []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.jobs or jobs:
            recording = (options.keep or Path(scratch)) / f"{name}.steps"
            truth, report = profile(cli, command(HERE, name, options.python), recording, flags)
            if options.traces:
                save_trace(cli, recording, truth, options.traces / name)
            faults = judge(jobs[name], truth, report)
            if options.no_causes:
                faults.pop("cause", None)
            steps = main_steps(truth, report)
            exact = sum(s["boundary"] == "BOUNDARY_EXACT" for s in steps)
            verdict = "; ".join(faults.values()) or "right"
            print(
                f"{name}: {verdict} ({len(steps)} steps of {len(truth)}, {exact} exact)", flush=True
            )
            failed += bool(faults)
    sys.exit(bool(failed))
