"""Measures the page of a large job, and searches among many runs. See docs/performance.md."""
import contextlib
import sqlite3
import statistics
import time

from measuring import measure, show
from orchestrator_bench import OrchestratorBench, Server, milliseconds

RANKS = 1024
FEW_RANKS = 4
RUNS = 100_000
# As the front page asks.
PAGE = "runs?limit=25&withFindings&order=attention"
FILTERS = ["", "search=train", "search=model-77+team-3", "search=nothing-has-this",
           "search=team-21", "command=checkpoints/4242", "command=train.py", "job=experiment-99",
           "node=gpu-7.cluster.example", "state=failed", "finding=straggler"]
JOB_PARTS = [".heat canvas", ".findings li", "table.runs"]


def plain_search_seconds(server: Server) -> float:
    """The peer: the same commands in one SQLite table in memory, with LIKE and no server."""
    commands = [" ".join(run["info"]["command"]) for run in server.get("runs?limit=1000")["runs"]]
    seconds = []
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE runs (command TEXT)")
        database.executemany("INSERT INTO runs VALUES (?)",
                             [(command,) for command in commands] * (RUNS // len(commands)))
        for _ in range(9):
            start = time.monotonic()
            database.execute("SELECT count(*) FROM runs WHERE command LIKE '%nothing%'").fetchall()
            seconds.append(time.monotonic() - start)
    return statistics.median(seconds)


def time_job_page(server: Server, fill: str) -> None:
    drawn = {}
    for ranks in (FEW_RANKS, RANKS):
        measure([fill, server.grpc, "ranks", str(ranks)])
        text = server.get(f"jobs/ranks-{ranks}/findings")["findings"][0]["text"]
        if not text.startswith("From step 900 on, the other ranks wait for rank 2,"):
            raise SystemExit(f"bench: the finding is wrong: {text}")
        drawn[ranks] = server.drawn(f"jobs/ranks-{ranks}", *JOB_PARTS)
        show(f"  From an empty tab to the page of {ranks:,} ranks (ms)", milliseconds(drawn[ranks]))
    ratio = statistics.median(drawn[RANKS]) / statistics.median(drawn[FEW_RANKS])
    show(f"    {RANKS:,} ranks / {FEW_RANKS}", f"{ratio:.1f}")


def time_searches(server: Server, fill: str) -> None:
    measure([fill, server.grpc, "runs", str(RUNS)])
    print(f"  Among {RUNS:,} runs (ms)")
    slowest = 0.0
    for query in FILTERS:
        seconds = [server.timed(f"{PAGE}&{query}")[0] for _ in range(9)]
        show(f"    {query or 'All runs'}", milliseconds(seconds))
        slowest = max(slowest, statistics.median(seconds))
    jobs = [server.timed("jobs?limit=8")[0] for _ in range(9)]
    show("    The front page's jobs", milliseconds(jobs))
    plain = plain_search_seconds(server)
    show("    Plain SQLite in memory; the slowest search / plain",
         f"{plain * 1e3:.1f}; {slowest / plain:.1f}")


def run(bench: OrchestratorBench, fill: str) -> None:
    with bench.postgres("fleet") as (_, url):
        for name, database in [("SQLite", str(bench.folder / "fleet.db")), ("PostgreSQL", url)]:
            print(f"The fleet's pages on {name}")
            with bench.server(database) as server:
                time_job_page(server, fill)
                time_searches(server, fill)
