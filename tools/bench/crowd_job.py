"""Forked workers that each compute for about half a millisecond, ten times a second, for ever.

Usage: python3 crowd_job.py PROCESSES
"""
import os
import random
import sys
import time


def compute() -> None:
    sum(range(50_000))


def main() -> None:
    for _ in range(int(sys.argv[1]) - 1):
        if os.fork() == 0:
            break
    while True:
        compute()
        time.sleep(random.uniform(0.05, 0.15))


if __name__ == "__main__":
    main()
