"""Measures the orchestrator. docs/performance.md explains the method."""
import contextlib
import http.client
import json
import os
import random
import re
import signal
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

from measuring import measure, show

POSTGRES = Path(__file__).resolve().parents[1] / "dev" / "postgres.sh"
DRAW_CHART = Path(__file__).resolve().parent / "draw_chart.js"
STEPS = 1_000_000
FUNCTIONS = 20
START_NS = 1_798_000_000_000_000_000
STEP_NS = 17_000_000
DAEMONS = 1000
DAEMON_SECONDS = 60
DAEMON_STEPS = 10
QUERIES = [
    "", "descending", "order=index", "order=duration", "order=duration&descending",
    "status=failed", "name=step&status=ok&order=duration",
    "order=duration&firstIndex=400000&lastIndex=420000", "firstIndex=900000",
    *(f"order={order}&from={START_NS + 400_000 * STEP_NS}&to={START_NS + last * STEP_NS}"
      for order in ["start", "index", "duration"] for last in [401_000, 407_000, 420_000, 900_000]),
]


@contextlib.contextmanager
def serving(command: list[str], log: Path, ready: str) -> Iterator[tuple[int, re.Match[str]]]:
    with open(log, "w") as out, subprocess.Popen(command, stderr=out) as process:
        try:
            while not (match := re.search(ready, log.read_text())):
                if process.poll() is not None:
                    raise SystemExit(f"bench: {command[0]} failed:\n{log.read_text()}")
                time.sleep(0.05)
            yield process.pid, match
        finally:
            process.send_signal(signal.SIGINT)


def cpu_seconds(pid: int) -> float:
    """With that of its children, living or not."""
    with contextlib.suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return own + sum(cpu_seconds(int(child)) for child in children)
    return 0


def milliseconds(seconds: list[float]) -> str:
    return f"{statistics.median(seconds) * 1e3:.1f} (most {max(seconds) * 1e3:.1f})"


class Server:
    """A running orchestrator."""

    def __init__(self, pid: int, addresses: re.Match[str], load: str) -> None:
        self.pid, self.grpc, self.http, self.load = pid, addresses[1], addresses[2], load

    def send(self, *arguments: object) -> dict[str, int]:
        sent = measure([self.load, self.grpc, *map(str, arguments)])
        return dict(json.loads(sent.output))

    def timed(self, route: str) -> tuple[float, bytes]:
        start = time.monotonic()
        with contextlib.closing(http.client.HTTPConnection(self.http)) as connection:
            connection.request("GET", f"/api/v1/{route}")
            reply = connection.getresponse()
            body = reply.read()
        if reply.status != 200:
            raise SystemExit(f"bench: {route}: {body.decode()}")
        return time.monotonic() - start, body

    def get(self, route: str) -> Any:
        return json.loads(self.timed(route)[1])

    def drawn(self, page: str, *selectors: str) -> list[float]:
        """The seconds from an empty tab until the page has all those parts, nine times."""
        command = ["node", str(DRAW_CHART), f"http://{self.http}/#/{page}", "9", *selectors]
        return list(json.loads(measure(command).output))

    def ingest(self, name: str, daemons: int, steps: int, total: int) -> float:
        """Returns the steps stored each second."""
        sent = self.send(name, daemons, total // daemons // steps, steps, 1, "flat-out")
        self.expect_steps(name, total)
        return total / sent["wall_ns"] * 1e9

    def expect_steps(self, name: str, total: int) -> None:
        runs = [run for offset in (0, 1000)
                for run in self.get(f"runs?limit=1000&offset={offset}")["runs"]]
        stored = sum(int(run["summary"]["stepCount"]) for run in runs if run["id"].startswith(name))
        if stored != total:
            raise SystemExit(f"bench: {stored} steps were stored, of {total}")

    def pages(self, query: str) -> list[float]:
        """Times three pages by cursor from each of the start, the end and four places between."""
        route = "runs/large-0/steps?"
        total = int(self.get(f"{route}{query}&limit=1")["pagination"]["total"])
        seconds = []
        for offset in [0, total - 301, *(random.randrange(total - 300) for _ in range(4))]:
            page = self.get(f"{route}{query}&limit=1&offset={offset}")
            for _ in range(3):
                taken, body = self.timed(f"{route}cursor={page['pagination']['nextCursor']}")
                page = json.loads(body)
                assert len(page["steps"]) == 100
                seconds.append(taken)
        return seconds


def plain_tables(path: Path) -> list[float]:
    """The peer, with a row for each step and each of its functions: steps a second, and seconds for
    a summary, a page and a chart. SQLite makes the rows itself, so no client's time is in it."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(f"""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
            CREATE TABLE steps (id INTEGER PRIMARY KEY, start INT, wall INT, cpu INT, status INT);
            CREATE INDEX by_start ON steps (start); CREATE INDEX by_wall ON steps (wall);
            CREATE TABLE times (step INT, function INT, wall INT, cpu INT, self_wall INT,
                                self_cpu INT, PRIMARY KEY (step, function)) WITHOUT ROWID;
            CREATE TABLE numbers (n INTEGER PRIMARY KEY);
            INSERT INTO numbers VALUES {','.join(f'({n})' for n in range(1000))}""")
        some_ns = "abs(random() % 10000000)"
        start = time.monotonic()
        for first in range(0, STEPS, 1000):
            database.executescript(f"""
                BEGIN;
                INSERT INTO steps SELECT {first} + n, {START_NS} + ({first} + n) * {STEP_NS},
                    {some_ns}, {some_ns}, 1 FROM numbers;
                INSERT INTO times SELECT id, n, {some_ns}, {some_ns}, {some_ns}, {some_ns}
                    FROM steps CROSS JOIN numbers WHERE id >= {first} AND n < {FUNCTIONS};
                COMMIT""")
        moments = [start, time.monotonic()]
        for query in [
            "SELECT count(*), sum(wall), sum(cpu), max(wall) FROM steps",
            f"SELECT * FROM times WHERE step IN (SELECT id FROM steps ORDER BY wall "
            f"LIMIT 100 OFFSET {STEPS // 2})",
            "SELECT id, max(wall), sum(wall), sum(cpu) FROM steps GROUP BY id / 2048",
        ]:
            database.execute(query).fetchall()
            moments.append(time.monotonic())
    ingest, *queries = (end - begin for begin, end in zip(moments, moments[1:]))
    return [STEPS / ingest, *queries]


class OrchestratorBench:
    def __init__(self, orchestrator: str, load: str, folder: Path) -> None:
        self.orchestrator, self.load, self.folder = orchestrator, load, folder

    @contextlib.contextmanager
    def server(self, database: str, *options: str) -> Iterator[Server]:
        command = [self.orchestrator, "--db", database, "--grpc", "127.0.0.1:0", "--http",
                   "127.0.0.1:0", *options]
        ready = r"gRPC at (\S+), HTTP at http://(\S+)\n"
        with serving(command, self.folder / "orchestrator.log", ready) as (pid, addresses):
            yield Server(pid, addresses, self.load)

    def large_run(self, server: Server) -> list[float]:
        rate = server.ingest("large", 1, 1000, STEPS)
        show("  Steps stored a second, one run of a million", f"{rate:,.0f}")
        summaries = [server.timed("runs/large-0") for _ in range(50)]
        summary = [seconds for seconds, _ in summaries]
        show("  Its summary (ms)", milliseconds(summary))
        show("  Its summary (bytes)", f"{len(summaries[0][1]):,}")
        pages = {query: server.pages(query) for query in QUERIES}
        every = [seconds for of_query in pages.values() for seconds in of_query]
        slowest = max(pages, key=lambda query: statistics.median(pages[query]))
        show(f"  A page of 100 steps by cursor, over {len(every)} (ms)", milliseconds(every))
        show("    The slowest kind of page (ms)", milliseconds(pages[slowest]))
        print(f"    {slowest}")
        for name, route in [("The middle page by offset", f"steps?offset={STEPS // 2}"),
                            ("One step in full", f"steps/{STEPS // 2}"),
                            ("The profile of 10,000 steps", "profile?lastIndex=9999")]:
            taken = [server.timed(f"runs/large-0/{route}")[0] for _ in range(5)]
            show(f"  {name} (ms)", milliseconds(taken))
        chart = [server.timed("runs/large-0/chart?columns=800")[0] for _ in range(5)]
        show("  The chart of all steps (ms)", milliseconds(chart))
        server.ingest("small", 1, 100, 100)
        for name, run in [("  From an empty tab to that chart drawn (ms)", "large-0"),
                          ("    The same for a run of 100 steps (ms)", "small-0")]:
            show(name, milliseconds(server.drawn(f"runs/{run}", ".uplot canvas")))
        return [rate, *(statistics.median(seconds) for seconds in (summary, every, chart))]

    def on_sqlite(self) -> None:
        print("\nThe orchestrator on SQLite")
        path = self.folder / "runs.db"
        with self.server(str(path)) as server:
            ours = self.large_run(server)
            show("  Bytes on disk for each step", f"{path.stat().st_size / STEPS:.0f}")
            rate = server.ingest("many", 100, 200, STEPS)
            show("  Steps stored a second, 100 runs of 10,000", f"{rate:,.0f}")
        peer = plain_tables(self.folder / "plain.db")
        print("Plain SQLite tables, with no server")
        show("  Steps stored a second; stepscope / plain",
             f"{peer[0]:,.0f}; {ours[0] / peer[0]:.2f}")
        for index, name in enumerate(["Totals", "The middle page by offset", "The chart"], 1):
            show(f"  {name} (ms); plain / stepscope",
                 f"{peer[index] * 1e3:.1f}; {peer[index] / ours[index]:.1f}")

    def fleet(self, server: Server, postgres: int, url: str) -> None:
        def counters() -> list[float]:
            query = "SELECT pg_database_size('postgres'), pg_current_wal_lsn() - '0/0'"
            sizes = measure(["psql", url, "-AtF", " ", "-c", query]).output.split()
            return [cpu_seconds(server.pid), cpu_seconds(postgres), *map(float, sizes)]

        before = counters()
        sent = server.send("node", DAEMONS, DAEMON_SECONDS, DAEMON_STEPS, 10, "paced")
        batches = DAEMONS * DAEMON_SECONDS
        own, database, size, log = ((b - a) / batches for a, b in zip(before, counters()))
        peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        server.expect_steps("node", batches * DAEMON_STEPS)
        print(f"  {DAEMONS:,} daemons, each with {DAEMON_STEPS} steps and 100 samples a second")
        for name, figure in {
            "Nodes listed": server.get("nodes")["pagination"]["total"],
            "Batches stored a second; retries":
                f"{batches / sent['wall_ns'] * 1e9:.0f}; {sent['retries']}",
            "Time to the acknowledgement, median and p99 (ms)":
                f"{sent['p50_ns'] / 1e6:.0f}, {sent['p99_ns'] / 1e6:.0f}",
            "CPU for each batch: orchestrator, PostgreSQL (ms)":
                f"{own * 1e3:.2f}, {database * 1e3:.2f}",
            "For each batch: sent, stored, WAL (kB)":
                f"{sent['bytes'] / batches / 1e3:.1f}, {size / 1e3:.1f}, {log / 1e3:.1f}",
            "The orchestrator's peak memory (MB)": f"{int(peak) / 1024:.0f}",
        }.items():
            show(f"    {name}", figure)

    def expiry(self, server: Server, postgres: int, url: str) -> None:
        start, before = time.monotonic(), cpu_seconds(postgres)
        while measure(["psql", url, "-Atc", "SELECT 1 FROM arrivals LIMIT 1"]).output:
            time.sleep(0.5)
        batches = DAEMONS * DAEMON_SECONDS
        own, database = cpu_seconds(server.pid), cpu_seconds(postgres) - before
        show("    Batches rolled up a second", f"{batches / (time.monotonic() - start):,.0f}")
        show("    CPU to roll one up: orchestrator, PostgreSQL (ms)",
             f"{own / batches * 1e3:.2f}, {database / batches * 1e3:.2f}")

    @contextlib.contextmanager
    def postgres(self, name: str) -> Iterator[tuple[int, str]]:
        """A new server's process id and URL."""
        self.folder.chmod(0o755)
        home = self.folder / name
        command = [str(POSTGRES), str(home), "-c", "shared_buffers=1GB", "-c", "max_wal_size=4GB"]
        with serving(command, self.folder / "postgres.log", "ready to accept") as (pid, _):
            yield pid, f"postgresql://stepscope@/postgres?host={home}"

    def on_postgres(self) -> None:
        print("The orchestrator on PostgreSQL")
        with self.postgres("postgres") as (postgres, url):
            with self.server(url) as server:
                self.fleet(server, postgres, url)
            with self.server(url, "--keep-steps", "1s") as server:
                self.expiry(server, postgres, url)
            with self.server(url) as server:
                self.large_run(server)
