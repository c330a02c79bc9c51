"""Gradient boosting on a small table with 16 OpenMP threads, in a process that may use one CPU.
Right: 30 steps; the time is lost at OpenMP's barriers, since 16 threads share 1 CPU.
THREADS=1 is the cure.
"""

import os

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["OMP_NUM_THREADS"] = os.environ.get("THREADS", "16")
import numpy  # noqa: E402
from sklearn.ensemble import HistGradientBoostingClassifier  # noqa: E402
import time  # noqa: E402
import truth  # noqa: E402


def try_candidate(x, y, rate):
    return HistGradientBoostingClassifier(max_iter=8, learning_rate=rate).fit(x, y).score(x, y)


def main():
    x = numpy.random.default_rng(1).normal(size=(1500, 16))
    y = x[:, 0] * x[:, 1] > 0
    for index in range(30):
        start = time.time_ns()
        try_candidate(x, y, 0.05 + index / 200)
        truth.tell(start)


main()
