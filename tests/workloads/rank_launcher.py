"""Starts ranks of barrier_rank.py as torchrun would, and is the barrier at which they meet.

Usage: rank_launcher.py [--id JOB] ATTEMPT...
An attempt is RANKS:STEPS or RANKS:STEPS:SLOW_RANK:FIRST_SLOW_STEP, such as 0,1,2:1000:2:900.
With `hang` for STEPS, the ranks wait 8 s for a barrier that never opens.
"""
import argparse
import os
import socket
import subprocess
import sys
import time

parser = argparse.ArgumentParser()
parser.add_argument("--id", default="none")
parser.add_argument("attempts", nargs="+")
options = parser.parse_args()
program = os.path.join(os.path.dirname(__file__), "barrier_rank.py")
address = f"@stepscope-barrier-{os.getpid()}"


def serve(server, count):
    peers = [server.accept()[0] for _ in range(count)]
    # A rank's connection closes as it ends.
    while all(peer.recv(1) for peer in peers):
        for peer in peers:
            peer.send(b".")


def launch(server, ranks, steps, slow_rank="-1", first_slow="0"):
    children = [
        subprocess.Popen([sys.executable, program, address, steps, slow_rank, first_slow],
                         env={**os.environ, "RANK": rank, "TORCHELASTIC_RUN_ID": options.id})
        for rank in ranks.split(",")
    ]
    if steps == "hang":
        time.sleep(8)
        for child in children:
            child.kill()
    else:
        serve(server, len(children))
    for child in children:
        child.wait()


with socket.socket(socket.AF_UNIX) as listener:
    listener.bind("\0" + address[1:])
    listener.listen()
    for attempt in options.attempts:
        launch(listener, *attempt.split(":"))
