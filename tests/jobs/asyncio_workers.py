"""Eight tasks share one thread. Each call of handle is a step; every 20th awaits 300 ms more, in
query_replica.

Usage: python3 asyncio_workers.py [STEPS]. Needs only the standard library.
"""

import asyncio
import sys
import time

import truth


async def query_primary():
    await asyncio.sleep(0.08)


async def query_replica():
    await asyncio.sleep(0.3)


def render():
    return sum(n * n for n in range(40_000))


async def handle(index):
    await query_primary()
    if index % 20 == 19:
        await query_replica()
    return render()


async def worker(indexes):
    for index in indexes:
        start = time.time_ns()
        await handle(index)
        truth.tell(start)


async def main(steps):
    indexes = iter(range(steps))
    await asyncio.gather(*(worker(indexes) for _ in range(8)))


asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 400))
