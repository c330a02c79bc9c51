"""A loop that mostly copies memory, as loaders and feature pipelines do. Every 15th pass stalls
in refill_cache.

Usage: python3 array_copies.py [STEPS]. Needs only the standard library.
"""

import sys
import time

import truth

SOURCE = bytes(256 << 10)
TARGET = bytearray(len(SOURCE))


def refill_cache():
    time.sleep(0.15)


def assemble_batch(index):
    view = memoryview(TARGET)
    for _ in range(2000):
        view[:] = SOURCE
    if index % 15 == 14:
        refill_cache()


def main(steps):
    for index in range(steps + 1):
        truth.mark()
        if index < steps:
            assemble_batch(index)


main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
