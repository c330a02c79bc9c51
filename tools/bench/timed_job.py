"""Runs a command when told to, and prints the CPU time of its main thread and of all its threads.

Usage: python3 timed_job.py COMMAND...
It prints an empty line when it is ready, and waits for a line on its input.
"""
import json
import os
import resource
import subprocess
import sys
from pathlib import Path


def main() -> None:
    print(flush=True)
    sys.stdin.readline()
    with subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as job:
        # A thread's own time can be read only until it is reaped.
        os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
        main_ns = int(Path(f"/proc/{job.pid}/schedstat").read_text().split()[0])
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(json.dumps({"main": main_ns / 1e9, "all": used.ru_utime + used.ru_stime}))
    sys.exit(job.returncode)


main()
