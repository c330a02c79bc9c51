#!/usr/bin/env python3
"""Runs clang-tidy on compile_commands.json, and fails if that leaves out any of the given files.

Usage: tidy.py SOURCE...

A target's files are checked as one, since most of a file's time goes into its headers.
"""
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def find_targets(wanted: set[str]) -> list[list[str]]:
    """The sources of each target that has a wanted one, the largest target first."""
    targets: dict[str, list[str]] = defaultdict(list)
    for command in json.loads(Path("compile_commands.json").read_text()):
        source, arguments = command["file"], command["arguments"]
        # Bazel keeps each target's objects in a folder of their own.
        output = arguments[arguments.index("-o") + 1] if "-o" in arguments else ""
        targets[os.path.dirname(output) or source].append(source)
    chosen = [sorted(sources) for sources in targets.values() if wanted.intersection(sources)]
    return sorted(chosen, key=lambda sources: -sum(map(os.path.getsize, sources)))


def find_omissions(wanted: set[str], targets: list[list[str]]) -> list[str]:
    compiled = {source for sources in targets for source in sources}
    # clang-tidy takes all but the last file of a target for headers.
    reported = re.findall(r"^HeaderFilterRegex: '(.*)'", Path(".clang-tidy").read_text(), re.M)[0]
    omissions = []
    for source in sorted(wanted):
        if source not in compiled:
            omissions.append(f"{source} is in no target; add it to a BUILD file")
        elif not re.match(reported, source):
            omissions.append(f"{source} is outside HeaderFilterRegex; add it in .clang-tidy")
    return omissions


def check(sources: list[str]) -> bool:
    *others, last = sources
    includes = [f"--extra-arg=-include{source}" for source in others]
    if includes:
        includes.append("--checks=-bugprone-suspicious-include")
    result = subprocess.run(["clang-tidy-22", "--quiet", "-p", ".", *includes, last],
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> None:
    wanted = set(map(os.path.relpath, sys.argv[1:]))
    if not wanted:
        sys.exit("tidy.py: give the .cc files to check, or run ./dev lint")
    targets = find_targets(wanted)
    omissions = find_omissions(wanted, targets)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, targets))
    for omission in omissions:
        print(f"Not checked: {omission}")
    print(f"clang-tidy: {results.count(True)} of {len(targets)} targets are clean")
    sys.exit(0 if all(results) and not omissions else 1)


if __name__ == "__main__":
    main()
