"""Runs inside QEMU: attaches through a daemon with no flags, and judges by the job's record."""
import json
import os
import subprocess
import sys
import time


def stepscope(*words):
    done = subprocess.run(["stepscope", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


daemon = subprocess.Popen(["stepscoped"])
while not os.path.exists("/run/stepscope/stepscope.sock"):
    assert daemon.poll() is None
    time.sleep(0.1)
doctor = stepscope("doctor").stdout
print(doctor)
has_bpf = "ok      BPF" in doctor

job = subprocess.Popen([sys.executable, "/job.py"], stdout=subprocess.PIPE, text=True)
job.stdout.readline()
attach = stepscope("attach", "job.py", "--duration", "25s", "-o", "/tmp/run.steps")
job.kill()
truth = [tuple(map(int, line.split())) for line in job.stdout]
print(attach.stderr, attach.stdout[:attach.stdout.find("Slowest")])
assert has_bpf != ("without BPF" in attach.stderr)

report = json.loads(stepscope("report", "/tmp/run.steps", "--json").stdout)
start = int(report["run"]["startUnixNs"])
end = start + int(report["summary"]["durationNs"])
truth = [(first, last) for first, last in truth if start < first and last < end]
steps = [step for step in report["steps"] if step["name"] == report["summary"]["mainSeries"]]
# Without BPF a start is sampled, and has its error beside it.
near = sum(any(abs(int(step["startUnixNs"]) - first) < 30e6 + int(step["boundaryErrorNs"])
               for step in steps) for first, _ in truth)
print(f"{len(steps)} steps reported, {len(truth)} whole ones in the job's record, {near} matched")
assert abs(len(steps) - len(truth)) <= 2 and near > 0.9 * len(truth)
assert any(one["period"] == 10 and "save_checkpoint" in one["text"] for one in report["findings"])

standing = subprocess.Popen([sys.executable, "/standing.py"], stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE)
standing.stdout.readline()
dump = stepscope("dump", str(standing.pid)).stdout
assert "wait_for_lock" in dump and "wait_for_event" in dump, dump
