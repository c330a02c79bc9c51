"""Loops of several shapes, for discovery.

Usage: python3 loops.py SCENARIO
"""
import asyncio
import sys
import time


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def build_index():
    for _ in range(6):
        compute(0.1)


def phases():
    build_index()
    for _ in range(3):
        for _ in range(50):
            time.sleep(0.004)
            compute(0.012)
            compute(0.008)
        for _ in range(40):
            time.sleep(0.003)
            compute(0.012)


def fast():
    end = time.monotonic() + 3
    while time.monotonic() < end:
        sum(range(3000))
        sorted(range(3000))


def straight():
    time.sleep(0.7)
    sum(range(60_000_000))
    time.sleep(0.7)


async def consume():
    for _ in range(150):
        compute(0.008)
        await asyncio.sleep(0.01)


def coroutine():
    asyncio.run(consume())


def skipping():
    count = 0
    while True:
        count += 1
        time.sleep(0.008)
        if count % 3 == 1:
            continue
        compute(0.006)
        if count == 150:
            break


if __name__ == "__main__":
    globals()[sys.argv[1]]()
