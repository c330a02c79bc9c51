"""Measures what a busy server loses of its throughput while it is profiled with no options.

Two copies are kept at full load, each on a CPU of its own with its client, and swap CPUs ten times
a second. So both meet the same speeds. Each is profiled in turn.
"""
import contextlib
import math
import os
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import Iterator

from measuring import WORKLOADS, report_of, running, show, spread
from twins import Profiler, attached, twins_of

CONNECTIONS = 4
SWAP_SECONDS = 0.1
SETTLING_SECONDS = 2
# Several turns of timing and rest.
SECONDS = 30
REQUEST_SECONDS = 0.00095
TRIAL_TERMS = 20_000


class Server:
    """A server, and a thread that always has requests under way."""

    def __init__(self, process: subprocess.Popen[str], port: int) -> None:
        self.pid = process.pid
        self.answers = 0
        self.stops = False
        self.links = [socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS)]
        self.client = threading.Thread(target=self.ask)
        self.client.start()

    def ask(self) -> None:
        question = b"GET /item HTTP/1.1\r\nHost: bench\r\n\r\n"
        for link in self.links:
            link.sendall(question)
        while not self.stops:
            for link in self.links:
                while not link.recv(4096).endswith(b"}"):
                    pass
                self.answers += 1
                link.sendall(question)

    def move_to(self, cpu: int) -> None:
        for tid in (self.pid, self.client.native_id or 0):
            os.sched_setaffinity(tid, {cpu})

    def totals(self) -> tuple[int, float]:
        """Its answers so far, and its CPU seconds."""
        return self.answers, int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9


@contextlib.contextmanager
def serving(python: str, terms: int) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as door:
        port = door.getsockname()[1]
    command = ["env", f"TERMS={terms}", "PYTHONHASHSEED=0", python, "-B", "-m", "uvicorn",
               "--app-dir", str(WORKLOADS), "--port", str(port), "--log-level", "error",
               "busy_app:app"]
    with running(command) as process:
        while process.poll() is None:
            with contextlib.suppress(ConnectionRefusedError):
                server = Server(process, port)
                break
            time.sleep(0.1)
        try:
            yield server
        finally:
            server.stops = True
            server.client.join()


def throughputs(servers: list[Server], seconds: float) -> list[float]:
    """Each one's requests in a second of its CPU time."""
    cpus = sorted(os.sched_getaffinity(0))
    before = [server.totals() for server in servers]
    for swap in range(2 * round(seconds / SWAP_SECONDS / 2)):
        for index, server in enumerate(servers):
            server.move_to(cpus[(index + swap) % 2 % len(cpus)])
        time.sleep(SWAP_SECONDS)
    after = [server.totals() for server in servers]
    return [(end[0] - start[0]) / (end[1] - start[1]) for start, end in zip(before, after)]


def kept_share(servers: list[Server], profiler: Profiler, seconds: float) -> float:
    ratios = []
    for pair in (servers, servers[::-1]):
        with attached(profiler(str(pair[0].pid))):
            throughputs(pair, SETTLING_SECONDS)
            profiled, plain = throughputs(pair, seconds)
        ratios.append(profiled / plain)
    return math.sqrt(math.prod(ratios))


def terms_for_a_millisecond(python: str) -> int:
    seconds = []
    for terms in (0, TRIAL_TERMS):
        with serving(python, terms) as server:
            seconds.append(1 / throughputs([server], 2)[0])
    return max(round(TRIAL_TERMS * (REQUEST_SECONDS - seconds[0]) / (seconds[1] - seconds[0])), 0)


def run(stepscope: str, load: str, python: str, py_spy: str, folder: Path, repeats: int) -> None:
    with twins_of([load, "turns", "15"]) as twins:
        timer = twins.timer_slowdown(99)
    recording = str(folder / "server.steps")
    terms = terms_for_a_millisecond(python)
    with serving(python, terms) as first, serving(python, terms) as second:
        servers = [first, second]
        show("A FastAPI server's requests in a CPU second", f"{throughputs(servers, 2)[0]:.0f}")

        def show_share(name: str, profiler: Profiler, seconds: float, factor: float = 1) -> None:
            shares = [kept_share(servers, profiler, seconds) / factor for _ in range(repeats)]
            show(f"  Throughput profiled / alone: {name}", spread(shares))

        show_share("stepscope", lambda pid: [stepscope, "attach", pid, "-q", "-o", recording],
                   SECONDS, timer)
        summary = report_of(stepscope, recording)["summary"]
        timed = int(summary["stepCount"]) / (int(summary["durationNs"]) / 1e9)
        show("  Requests timed in a second", f"{timed:.0f}")
        if os.path.exists(py_spy):
            peer = [py_spy, "record", "-o", str(folder / "server.svg"), "-p"]
            show_share("py-spy", lambda pid: [*peer, pid], SECONDS / 6)
        show_share("no profiler", lambda _: [], SECONDS / 6)
