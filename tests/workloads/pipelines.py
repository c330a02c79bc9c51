"""Three-stage pipelines with a planted bottleneck.

Usage: pipelines.py threads|processes|asyncio POSITION cpu|gil|io|lock SECONDS [WORKERS]

Threads run one general worker, processes a loop of their own each, and asyncio one shared pool.
At the end each stage prints: "stage NAME ITEMS BUSY_NS WALL_NS".
"""
import asyncio
import concurrent.futures
import hashlib
import multiprocessing
import os
import queue
import sys
import threading
import time

MODEL, POSITION, KIND, SECONDS = sys.argv[1], int(sys.argv[2]), sys.argv[3], float(sys.argv[4])
# One thread on the CPU leaves a second CPU free. The other kinds are tried with two.
WORKERS = int(sys.argv[5]) if len(sys.argv) > 5 else 1 if KIND == "cpu" else 2
if MODEL == "processes" and KIND == "gil" and len(sys.argv) <= 5:
    WORKERS = 1
BLOCK = bytes(1 << 20)
LOCK = threading.Lock()
NAMES = ["fetch", "decode", "store"]
totals = {name: [] for name in NAMES}
unfinished = {name: {} for name in NAMES}


def work(position):
    start = unfinished[NAMES[position]][threading.get_ident()] = time.monotonic_ns()
    if position != POSITION:
        time.sleep(0.002)
    elif KIND == "io":
        time.sleep(0.04)
    elif KIND == "lock":
        with LOCK:
            time.sleep(0.02)
    else:
        until = time.thread_time() + 0.025
        while time.thread_time() < until:
            if KIND == "cpu":
                hashlib.sha256(BLOCK).digest()
            else:
                sum(i * i for i in range(2000))
    del unfinished[NAMES[position]][threading.get_ident()]
    totals[NAMES[position]].append((start, time.monotonic_ns()))


def fetch(item):
    work(0)
    return item


def decode(item):
    work(1)
    return item


def store(item):
    work(2)
    return item


def say_totals():
    for name, calls in totals.items():
        if calls:
            busy = sum(end - start for start, end in calls)
            # A lock is not fair, so one call can have waited for it for most of the run.
            busy += sum(time.monotonic_ns() - start for start in list(unfinished[name].values()))
            wall = max(end for _, end in calls) - calls[0][0]
            os.write(1, f"stage {name} {len(calls)} {busy} {wall}\n".encode())


def workers_at(position):
    return WORKERS if position == POSITION else 1


def worker(function, source, sink):
    while True:
        item = function(source.get() if source else 0)
        if sink:
            sink.put(item)


def with_threads():
    queues = [None, queue.Queue(4), queue.Queue(4), None]
    for position, function in enumerate([fetch, decode, store]):
        for _ in range(workers_at(position)):
            arguments = (function, queues[position], queues[position + 1])
            threading.Thread(target=worker, args=arguments, daemon=True).start()
    # A main thread that only sleeps is no stage.
    for _ in range(int(SECONDS * 20)):
        time.sleep(0.05)


def fetch_loop(_, sink):
    while True:
        sink.put(fetch(0))


def decode_loop(source, sink):
    while True:
        item = source.get()
        item = decode(item)
        sink.put(item)


def store_loop(source, _):
    for item in iter(source.get, None):
        store(item)


def with_processes():
    import signal

    def finish(*_):
        say_totals()
        os._exit(0)

    signal.signal(signal.SIGTERM, finish)
    context = multiprocessing.get_context("fork")
    queues = [None, context.Queue(4), context.Queue(4), None]
    processes = [
        context.Process(target=loop, args=queues[position:position + 2], daemon=True)
        for position, loop in enumerate([fetch_loop, decode_loop, store_loop])
        for _ in range(workers_at(position))
    ]
    for process in processes:
        process.start()
    time.sleep(SECONDS)
    for process in processes:
        process.terminate()
    for process in processes:
        process.join()


async def pump(pool, function, source, sink):
    loop = asyncio.get_running_loop()
    while True:
        item = await loop.run_in_executor(pool, function, await source.get() if source else 0)
        if sink:
            await sink.put(item)


async def with_asyncio():
    queues = [None, asyncio.Queue(4), asyncio.Queue(4), None]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        tasks = [
            asyncio.ensure_future(pump(pool, function, *queues[position:position + 2]))
            for position, function in enumerate([fetch, decode, store])
            for _ in range(workers_at(position))
        ]
        await asyncio.sleep(SECONDS)
        for task in tasks:
            task.cancel()


if __name__ == "__main__":
    print("ready", flush=True)
    if MODEL == "asyncio":
        asyncio.run(with_asyncio())
    else:
        {"threads": with_threads, "processes": with_processes}[MODEL]()
    say_totals()
    os._exit(0)
