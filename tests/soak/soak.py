"""Profiles a job while the daemon, the orchestrator, their connection and their disks fail, and
checks that every step was stored exactly once. Needs root."""
import argparse
import bisect
import collections
import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from proxy import Proxy

POSTGRES = Path(__file__).resolve().parents[2] / "tools" / "dev" / "postgres.sh"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(what, condition):
    deadline = time.monotonic() + 50
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise SystemExit(f"soak: waited in vain for {what}")
        time.sleep(0.02)
    return result


class Service:
    def __init__(self, log, ready, command):
        self.log, self.ready, self.command = log, ready, command
        self.start()

    def start(self):
        with open(self.log, "w") as out:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self.command], stdout=out, stderr=out)
        self.match = eventually(self.log, lambda: re.search(self.ready, self.log.read_text()))

    def kill(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait()


@contextlib.contextmanager
def small_disk(folder, size):
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "x", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(folder):
    """The disk shrinks to what it holds; a file of ballast would let freed room be used again."""
    usage = os.statvfs(folder)

    def resize(blocks):
        option = f"remount,size={blocks * usage.f_frsize}"
        return subprocess.run(["mount", "-o", option, folder]).returncode == 0

    # It is refused if the contents have grown meanwhile.
    eventually("the disk to shrink",
               lambda: resize(max(usage.f_blocks - os.statvfs(folder).f_bfree, 1)))
    with contextlib.suppress(OSError):
        (folder / "ballast").write_bytes(bytes(1 << 20))
    yield
    (folder / "ballast").unlink()
    resize(usage.f_blocks)


class Soak:
    def __init__(self, built, folder, uses_postgres, stack):
        self.built, self.folder = built, folder
        self.spool = folder / "state" / "spool"
        stack.enter_context(small_disk(self.spool, "32m"))
        stack.enter_context(small_disk(folder / "db", "512m"))
        self.postgres = None
        database = folder / "db" / "runs.db"
        if uses_postgres:
            self.postgres = Service(folder / "postgres.log", "ready to accept",
                                    [POSTGRES, folder / "db"])
            stack.callback(lambda: self.postgres.kill(signal.SIGQUIT))
            database = f"postgresql://stepscope@/postgres?host={folder}/db"
        self.orchestrator = Service(
            folder / "orchestrator.log", r"gRPC at (\S+):(\d+), HTTP at http://(\S+)\n",
            [built / "orchestrator/stepscope-orchestrator", "--db", database,
             "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"])
        stack.callback(self.orchestrator.kill)
        host, port, self.http = self.orchestrator.match.groups()
        self.orchestrator.command += ["--grpc", f"{host}:{port}", "--http", self.http]
        self.proxy = Proxy(int(port))
        (folder / "config").write_text("[daemon]\nenvironment = no\n")
        self.daemon = Service(folder / "daemon.log", "listening", [
            built / "daemon/stepscoped", "--socket", folder / "socket", "--config",
            folder / "config", "--state-dir", folder / "state", "--orchestrator",
            self.proxy.address])
        stack.callback(self.daemon.kill)
        self.job = Service(folder / "job.log", "index",
                           [built / "tests/workloads/native_steps", "10000000"])
        stack.callback(self.job.kill)
        self.daemon_kills = 0
        self.runs = [self.attach(name, options) for name, options in [
            ("calls", ["--step", "train_step", "--step", "forward"]),
            ("windows", ["--window", "20ms"])]]

    def cli(self, *arguments):
        return subprocess.run([self.built / "tools/cli/stepscope", *arguments], check=True,
                              text=True, capture_output=True).stdout

    def ask_daemon(self, *arguments):
        return self.cli(*arguments, "--socket", self.folder / "socket")

    def attach(self, name, options):
        said = self.ask_daemon("attach", str(self.job.process.pid), "--background", "-o",
                               self.folder / name, *options)
        return said.split()[1], self.folder / name

    def get(self, route):
        with DIRECT.open(f"http://{self.http}/api/v1/{route}") as reply:
            return json.load(reply)

    def at_a_random_moment(self):
        """Most moments are idle, so two of three are taken from the time of a commit."""
        self.proxy.await_batch()
        time.sleep(random.uniform(0, random.choice([0.001, 0.005, 1.0])))

    def kill_the_orchestrator(self):
        self.at_a_random_moment()
        self.orchestrator.kill()
        time.sleep(random.uniform(0, 1))
        self.orchestrator.start()

    def kill_the_daemon(self):
        self.at_a_random_moment()
        self.restart_daemon()

    def restart_daemon(self):
        self.daemon.kill()
        self.daemon_kills += 1
        self.daemon.start()

    def kill_the_daemon_with_batches_in_its_spool(self):
        self.orchestrator.kill()
        time.sleep(random.uniform(1, 2.5))
        self.restart_daemon()
        self.orchestrator.start()

    def cut_the_connection(self):
        self.at_a_random_moment()
        self.proxy.cut()

    def lose_an_acknowledgement(self):
        self.proxy.lose_a_reply()
        time.sleep(0.2)
        self.proxy.cut()

    def fill_the_daemons_disk(self):
        with filled(self.spool):
            self.proxy.await_batch()
            self.orchestrator.kill()
            eventually("the spool to fail", lambda: "cannot write" in self.ask_daemon("list"))
            self.orchestrator.start()
        # What waits in memory meanwhile is not spooled, so the daemon has to live until it is.
        eventually("delivery", lambda: "not taking" not in self.ask_daemon("list"))
        time.sleep(1.2)

    def fail_the_database(self):
        def has_failed():
            return "database" in self.ask_daemon("list")

        if self.postgres:
            self.at_a_random_moment()
            self.postgres.kill(signal.SIGQUIT)
            eventually("the database to fail", has_failed)
            self.postgres.start()
            return
        # After a clean stop its log is empty, so the next commit needs room.
        self.orchestrator.kill(signal.SIGTERM)
        self.orchestrator.start()
        with filled(self.folder / "db"):
            eventually("the database to fail", has_failed)
            eventually("the health check to fail", self.is_unhealthy)

    def is_unhealthy(self):
        try:
            DIRECT.open(f"http://{self.http}/healthz").close()
        except urllib.error.HTTPError as error:
            return error.code == 503
        return False

    def faults(self):
        return [self.kill_the_orchestrator, self.kill_the_daemon, self.cut_the_connection,
                self.kill_the_daemon_with_batches_in_its_spool, self.lose_an_acknowledgement,
                self.fill_the_daemons_disk, self.fail_the_database]

    def stored_steps(self, run):
        steps, page = [], {"nextCursor": "", "hasMore": True}
        while page["hasMore"]:
            reply = self.get(f"runs/{run}/steps?limit=1000&cursor={page['nextCursor']}")
            steps, page = steps + reply["steps"], reply["pagination"]
        return steps

    def steps_in_events(self, run):
        steps, page = [], {"lastId": 0, "hasMore": True}
        while page["hasMore"]:
            page = self.get(f"events?limit=1000&runId={run}&afterId={page['lastId']}")
            steps += [event["step"] for event in page["events"] if "step" in event]
        return steps

    def recorded_steps(self, run, first_file):
        """A batch is spooled before it is recorded. After a restart the daemon keeps the rest."""
        files = [first_file]
        if self.daemon_kills:
            files.append(self.folder / "kept")
            self.ask_daemon("fetch", run, "-o", files[1])
        return [step for file in files
                for step in json.loads(self.cli("report", file, "--json"))["steps"]]

    def check_against_the_job(self, steps):
        """Two steps may not be one call under two numbers."""
        lines = self.job.log.read_text().splitlines()[:-1]
        starts = [json.loads(line)["start_unix_ns"] for line in lines]
        calls = [bisect.bisect(starts, int(step["startUnixNs"]) + 1_000_000) for step in steps
                 if step["name"] == "train_step" and step["status"] != "STATUS_UNFINISHED"
                 and not step["beganBeforeAttach"]]
        assert len(set(calls)) == len(calls), "a call of the job is stored twice"

    def check(self):
        self.ask_daemon("detach", str(self.job.process.pid))
        time.sleep(0.2)
        for run, first_file in self.runs:
            eventually("the run's end", lambda: "end" in self.get(f"runs/{run}")["run"])
            summary = self.get(f"runs/{run}")["run"]["summary"]
            steps = self.stored_steps(run)
            stored, announced, recorded = (
                collections.Counter(json.dumps(step) for step in each) for each in
                [steps, self.steps_in_events(run), self.recorded_steps(run, first_file)])
            assert recorded and not recorded - stored, "a recorded step is not stored"
            assert len({(step["name"], step["index"]) for step in steps}) == len(steps), "twice"
            assert announced == stored, "the events differ from the steps"
            assert int(summary["stepCount"]) == len(steps), "the summary differs from the steps"
            assert summary["droppedBatchCount"] == "0", "the spool dropped a batch"
            # A kill can fall between a batch's numbering and its spooling.
            assert int(summary["missingBatchCount"]) <= self.daemon_kills
            self.check_against_the_job(steps)
            print(f"Run {run}: {len(steps)} steps stored exactly once, {len(recorded)} of them "
                  f"recorded too; {summary['missingBatchCount']} batches never spooled")


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("built", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=100, help="of one fault each (100)")
    parser.add_argument("--db", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.unshared:
        # The small disks are then seen by nobody else.
        os.execvp("unshare", ["unshare", "--mount", sys.executable, "-B", *sys.argv, "--unshared"])
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.chmod(folder, 0o755)
        soak = Soak(options.built.absolute(), Path(folder), options.db == "postgresql", stack)
        faults = []
        for number in range(1, options.rounds + 1):
            faults = faults or random.sample(soak.faults(), len(soak.faults()))
            fault = faults.pop()
            print(f"Round {number}: {fault.__name__.replace('_', ' ')}", flush=True)
            fault()
        soak.check()


if __name__ == "__main__":
    main()
