"""Measures what stepscope costs, beside its peers. docs/performance.md explains the method."""
import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Callable

import defaults_bench
import diff_bench
import dump_bench
import fleet_view_bench
import memory_bench
import named_bench
import reading_bench
import server_bench
import torch_bench
from attach_bench import AttachBench
from native_bench import SHORT_ROUNDS, NativeBench
from orchestrator_bench import OrchestratorBench
from python_bench import PythonBench
from scale_bench import ScaleBench

DAEMON_SOCKET = "/run/stepscope/stepscope.sock"
PARTS = ["defaults", "torch", "native", "python", "server", "attach", "scale", "dump", "named",
         "reading", "view", "diff", "sqlite", "postgresql", "fleet", "memory"]


def parts(options: argparse.Namespace, folder: Path) -> dict[str, Callable[[], None]]:
    stepscope = str(options.programs / "stepscope")
    workloads = options.built / "tests/workloads"
    load = str(workloads / "load")
    long_recording = str(options.built / "tools/bench/long_recording")
    storing = OrchestratorBench(str(options.programs / "stepscope-orchestrator"),
                                str(options.built / "tools/bench/fleet_load"), folder)
    return {
        "defaults": lambda: defaults_bench.run(stepscope, load, options.frameworks_python, folder,
                                               options.repeats),
        "torch": lambda: torch_bench.run(stepscope, options.frameworks_python, options.py_spy,
                                         folder, options.repeats),
        "native": lambda: NativeBench(stepscope, load, str(folder)).run(
            str(options.built / "collector/unwind/unwind_bench"), options.repeats, options.rounds),
        "python": lambda: PythonBench(stepscope, str(folder / "python")).run_all(
            options.py_spy, options.torch_python, options.repeats),
        "server": lambda: server_bench.run(stepscope, load, options.frameworks_python,
                                           options.py_spy, folder, options.repeats),
        "attach": lambda: AttachBench(stepscope, workloads, folder).run(options.repeats),
        "scale": lambda: ScaleBench(stepscope, load, options.py_spy, folder).run(
            options.frameworks_python, options.repeats),
        "dump": lambda: dump_bench.run(options.programs, options.py_spy, options.torch_python,
                                       folder, options.repeats),
        "named": lambda: named_bench.run(stepscope, str(workloads / "named"), options.repeats),
        "reading": lambda: reading_bench.run(stepscope, long_recording, folder),
        "view": lambda: reading_bench.time_view(stepscope, long_recording, folder, options.repeats),
        "diff": lambda: diff_bench.run(stepscope, sys.executable, folder),
        "sqlite": storing.on_sqlite,
        "postgresql": storing.on_postgres,
        "fleet": lambda: fleet_view_bench.run(storing,
                                              str(options.built / "tools/bench/fleet_fill")),
        "memory": lambda: memory_bench.run(stepscope, load, options.torch_python, folder,
                                           options.minutes),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("built", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--repeats", type=int, default=3, help="alternating rounds (3)")
    parser.add_argument("--rounds", type=int, default=24_000, help="of the long run (24000)")
    parser.add_argument("--minutes", type=float, default=20, help="of the memory part (20)")
    parser.add_argument("--only", choices=PARTS, help="one part of the benchmark")
    parser.add_argument("--torch-python", help=argparse.SUPPRESS)
    parser.add_argument("--frameworks-python", help=argparse.SUPPRESS)
    parser.add_argument("--py-spy", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.repeats < 1 or options.rounds < 2 * SHORT_ROUNDS or options.minutes <= 0:
        parser.error(f"give --repeats from 1 up, --rounds from {2 * SHORT_ROUNDS} up, "
                     "and --minutes above 0")
    if os.path.exists(DAEMON_SOCKET):
        sys.exit(f"bench: a daemon at {DAEMON_SOCKET} would do the work unmeasured; stop it")
    with tempfile.TemporaryDirectory() as folder:
        for name, run in parts(options, Path(folder)).items():
            if options.only in (None, name):
                run()
                print()


if __name__ == "__main__":
    main()
