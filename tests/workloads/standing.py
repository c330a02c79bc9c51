"""A process tree in which every thread and task stands at a known place. It ends with its input."""
import asyncio
import os
import subprocess
import sys
import threading
import time
import zlib


def wait_for_lock(lock):
    lock.acquire()  # at:lock


def read_pipe(descriptor):
    os.read(descriptor, 1)  # at:pipe


def compute():
    while True:
        sum(range(100))


def compress():
    data = os.urandom(1 << 24)
    while True:
        zlib.compress(data, 9)


async def wait_for_event(event):
    await event.wait()  # at:event


async def fetch(event):
    await wait_for_event(event)


async def serve():
    event = asyncio.Event()
    await asyncio.gather(*(asyncio.create_task(fetch(event), name=f"fetcher-{index}")
                           for index in range(20)))


def start(name, function, *arguments):
    threading.Thread(target=function, args=arguments, name=name, daemon=True).start()


def main():
    zombie = os.fork()
    if zombie == 0:
        os._exit(0)
    native = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    lock = threading.Lock()
    lock.acquire()
    for index in range(12):
        start(f"waiter-{index}", wait_for_lock, lock)
    start("reader \x1b[2J", read_pipe, native.stdout.fileno())
    start("event loop", asyncio.run, serve())
    time.sleep(0.5)
    for name in sys.argv[1:]:
        if name in ("compute", "compress"):
            start(name, globals()[name])
    time.sleep(0.3)
    print(f"child {zombie}\nchild {native.pid}\nready", flush=True)
    sys.stdin.read()


main()
