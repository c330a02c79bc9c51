"""Jobs that run many steps at once on one thread.

Usage: python3 tasks.py asyncio|uvloop SCENARIO. Each step prints four "span" times: before its
call, as its body begins, as that ends, and after the call.
"""

import asyncio
import contextlib
import sys
import time


def tell(*times):
    print("".join(f"span {one}\n" for one in times), end="")


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


async def settle():
    """Leaves the profiler time to find the code that the user has named."""
    await asyncio.sleep(0.5)


async def ask_primary():
    await asyncio.sleep(0.03)


async def ask_replica():
    await asyncio.sleep(0.2)


async def serve_item(index):
    start = time.time_ns()
    await ask_primary()
    if index % 20 == 19:
        await ask_replica()
    burn(0.001)
    return start, time.time_ns()


async def take_items(indexes):
    for index in indexes:  # at:items
        before = time.time_ns()
        start, end = await serve_item(index)
        tell(before, start, end, time.time_ns())


async def workers():
    await settle()
    indexes = iter(range(160))
    await asyncio.gather(*(take_items(indexes) for _ in range(4)))


def rebuild_index():
    burn(0.15)


async def maintain():
    for _ in range(4):
        await asyncio.sleep(0.4)
        rebuild_index()


async def tick():
    await asyncio.sleep(0.02)


async def blocked():
    other = asyncio.ensure_future(maintain())
    await asyncio.sleep(0.1)
    while not other.done():
        await tick()


async def attempt(index):
    await asyncio.sleep(0)
    await asyncio.sleep(60 if index % 4 == 1 else 0.02)
    await asyncio.sleep(0)
    if index % 4 == 2:
        raise KeyError(index)


async def mishaps():
    await settle()
    for index in range(12):
        task = asyncio.ensure_future(attempt(index))
        await asyncio.sleep(0.1)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError, KeyError):
            await task
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.2)


async def validate(index):
    if index % 3 == 0:
        raise KeyError(index)
    await asyncio.sleep(0.005)


async def refusals():
    await settle()
    for index in range(30):
        with contextlib.suppress(KeyError):
            await validate(index)


async def download(index):
    await asyncio.sleep(0.3 if index % 10 == 9 else 0.03)


async def crawl():
    tasks = []
    await asyncio.sleep(0.1)
    for index in range(15):
        tasks += [asyncio.ensure_future(download(4 * index + part)) for part in range(4)]
        await asyncio.sleep(0.1)
    await asyncio.gather(*tasks)


async def await_signal(event):
    await event.wait()


async def load_shard(event):
    await await_signal(event)


async def load_in_group(event):
    if sys.version_info < (3, 11):
        await asyncio.wait([asyncio.ensure_future(load_shard(event))])
        return
    async with asyncio.TaskGroup() as group:
        group.create_task(load_shard(event))


async def load_all(event):
    await asyncio.gather(load_in_group(event))


async def doze():
    await asyncio.sleep(600)


async def stuck(others="0"):
    kept = [asyncio.ensure_future(doze()) for _ in range(int(others))]
    loading = asyncio.ensure_future(load_all(asyncio.Event()))
    await asyncio.sleep(0)
    print("waiting", len(kept), flush=True)
    await loading


async def hurry():
    await asyncio.gather(asyncio.ensure_future(asyncio.sleep(0)))
    burn(0.0001)


async def busy():
    await settle()
    end = time.monotonic() + 3
    while time.monotonic() < end:
        print("called", time.time_ns())
        await hurry()


async def named_request(stepscope, seconds):
    with stepscope.step("request", seconds=seconds):
        for _ in range(4):
            burn(seconds / 4)
            await asyncio.sleep(0.005)


async def named():
    import stepscope

    await settle()
    await asyncio.gather(*(named_request(stepscope, seconds) for seconds in (0.04, 0.08, 0.16)))


if __name__ == "__main__":
    if sys.argv[1] == "uvloop":
        import uvloop

        run = uvloop.run
    else:
        run = asyncio.run
    run(globals()[sys.argv[2]](*sys.argv[3:]))
