"""One rank of a job that meets at a Unix socket after each step. One rank turns slow at some step.

Usage: RANK=N python3 barrier_rank.py SOCKET STEPS [SLOW_RANK FIRST_SLOW_STEP [EVERY]]
By default rank 2 is slow in every step from 20 on. A socket that begins with @ is abstract.
"""
import os
import socket
import sys
import time

RANK = int(os.environ["RANK"])
SLOW_RANK, FIRST_SLOW, EVERY = [*map(int, sys.argv[3:]), *[2, 20, 1][len(sys.argv) - 3:]]


def read_shard():
    time.sleep(float(os.environ.get("SHARD_SECONDS", 0.04)))


def train_step(index, peers):
    time.sleep(0.01)
    if RANK == SLOW_RANK and index >= FIRST_SLOW and (index - FIRST_SLOW) % EVERY == 0:
        read_shard()
    peers.send(b".")
    peers.recv(1)


with socket.socket(socket.AF_UNIX) as barrier:
    barrier.connect(sys.argv[1].replace("@", "\0", 1))
    barrier.send(b".")
    barrier.recv(1)
    for number in range(int(sys.argv[2])):
        train_step(number, barrier)
