"""Jobs that copy much memory.

Usage: python3 copies.py SCENARIO
"""
import ctypes
import mmap
import multiprocessing
import os
import queue
import sys
import threading
import time

CALLS = 30
BYTES = 1 << 20
# mov rcx, rdx; rep movsb; ret. The C library uses this instruction only on some CPUs.
CODE = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
CODE.write(bytes.fromhex("4889d1 f3a4 c3"))
COPY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ctypes.addressof(ctypes.c_char.from_buffer(CODE)))
BLOCKS = [ctypes.create_string_buffer(BYTES) for _ in range(2)]


def step(size, seconds=0.02):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        if size:
            COPY(*BLOCKS, size)
        else:
            sum(range(2000))  # Reading that clock is a block copy too, in the kernel.


def phase(size):
    for _ in range(CALLS):
        step(size)
        time.sleep(0.02)


def phases():
    time.sleep(1.5)
    phase(BYTES)
    time.sleep(3)
    phase(0)


def sometimes():
    """Copies for about a seventh of its CPU time."""
    time.sleep(1.5)
    for _ in range(3 * CALLS):
        mixed_step()
        time.sleep(0.02)


def fixed_step():
    """Copies 3 GB, which takes several sampling intervals on the fastest CPU seen."""
    for _ in range(12000):
        COPY(*BLOCKS, BYTES // 4)


def fixed():
    """Prints the CPU time of each step."""
    for _ in range(CALLS):
        start = time.thread_time_ns()
        fixed_step()
        print("cpu", time.thread_time_ns() - start)
        time.sleep(0.02)


def late():
    """Begins to copy after many steps."""
    time.sleep(1.5)
    for index in range(10 * CALLS):
        mixed_step(0 if index < 2 * CALLS else BYTES, 0.004)


def mixed_step(size=BYTES, seconds=0.003):
    step(size, seconds)
    step(0, seconds=0.018)


def forks():
    """No child copies for long."""
    step(0)
    for _ in range(CALLS):
        if os.fork() == 0:
            time.sleep(0.03)
            step(BYTES)
            os._exit(0)
        os.wait()


def passes():
    """A loop that begins to copy once it has run for a while."""
    for index in range(140):
        step(BYTES if 80 <= index < 100 else 0)
        time.sleep(0.02)


def fast_loop():
    step(BYTES // 16, seconds=3)


def work(items, size):
    while items.get() is not None:  # at:get
        step(size)
        time.sleep(0.02)


def pipeline():
    """Of two workers, one copies."""
    items = multiprocessing.Queue(4)
    workers = [multiprocessing.Process(target=work, args=(items, size)) for size in (0, BYTES)]
    for worker in workers:
        worker.start()
    start = time.monotonic_ns()
    for item in [*range(180), None, None]:
        items.put(item)
    for worker in workers:
        worker.join()
    print("took", time.monotonic_ns() - start)


def writer():
    """A stage's process forks a child that copies, and that runs no stage."""
    items = queue.Queue(4)
    worker = threading.Thread(target=work, args=(items, 0))
    worker.start()
    for item in [*range(120), None]:
        items.put(item)
        if item == 80 and os.fork() == 0:
            step(BYTES, seconds=0.5)
            os._exit(0)
    worker.join()
    os.wait()


globals()[sys.argv[1]]()
