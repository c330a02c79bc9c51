"""Programs that use the stepscope package. Usage: named.py SCENARIO [ARGUMENT...]"""
import asyncio
import contextlib
import hashlib
import multiprocessing
import os
import signal
import sys
import threading
import time

import stepscope
from stepscope import benchmark


def write_shards():
    time.sleep(0.03)


@stepscope.step("decorated", kind="batch")
def decorated(fail):
    stepscope.current_step().add("items", 3)
    if fail:
        raise KeyError("no such shard: \x1b[2J é \udc80")


@stepscope.step
def bare():
    pass


def basics():
    for index in range(20):
        start = time.monotonic_ns()
        with stepscope.step("save", index=index, share=0.5, full=True, path="/a b") as step:
            inner = time.monotonic_ns()
            with stepscope.step("write"):
                write_shards()
            step.add("bytes", 5_000_000_000)
            step.add("bytes", 1)
            step.set(huge=2**70)
            inner = time.monotonic_ns() - inner
        print("least", inner)
        print("most", time.monotonic_ns() - start)
        with contextlib.suppress(KeyError):
            decorated(index == 7)
        bare()


def coroutines():
    @stepscope.step("request")
    async def request(number):
        stepscope.current_step().set(number=number)
        await asyncio.sleep(0.1 * number)

    async def main():
        await asyncio.gather(*(request(number) for number in (1, 3, 2)))

    asyncio.run(main())


def elsewhere():
    @stepscope.step("reading")
    def read():
        yield from range(2)

    reader = read()
    with stepscope.step("consumer"):
        next(reader)
        stepscope.current_step().add("consumed")
    thread = threading.Thread(target=list, args=(reader,))
    thread.start()
    thread.join()
    children = [multiprocessing.get_context(how).Process(target=bare) for how in ("fork", "spawn")]
    with stepscope.step("parent"):
        for child in children:
            child.start()
            child.join()


def many_names():
    """Sends more than a buffer holds, while its parent, the profiler, reads none of it."""
    os.kill(os.getppid(), signal.SIGSTOP)
    try:
        for index in range(100):
            with stepscope.step(f"item {index}", **{f"a{n}": "x" * 3000 for n in range(40)}):
                pass
    finally:
        os.kill(os.getppid(), signal.SIGCONT)


def long_step():
    with stepscope.step("long", key="k") as step:
        step.add("items", 7)
        print("ready", flush=True)
        while not stepscope.is_recording():
            time.sleep(0.01)
    print("left", flush=True)
    while stepscope.is_recording():
        time.sleep(0.01)
    print("alone", flush=True)


def substra():
    for name, key in zip(sys.argv[2::2], sys.argv[3::2]):
        with stepscope.step(name, **({"key": key} if key else {})):
            time.sleep(0.02)


def sweep():
    class Hook(benchmark.BenchmarkHook):
        @contextlib.contextmanager
        def around_benchmark(self):
            print("before")
            yield
            print("after")

        @contextlib.contextmanager
        def around_run(self, stage, concurrency):
            print("run", stage, concurrency)
            yield

    def download(item):
        time.sleep(0.005)
        return str(item)

    def parse(item):
        until = time.thread_time() + 0.004
        while time.thread_time() < until:
            sum(range(1000))
        return hashlib.md5(item.encode())

    results = benchmark.benchmark_stages(
        range(10**9), [download, parse], num_items=64, hook=Hook(),
        callback=lambda result: print("result", result.name, len(result.runs)))
    print(benchmark.format_results(results))


def torchx_jobs():
    import stepscope.torchx
    from torchx import specs
    from torchx.runner.api import Runner
    from torchx.schedulers import local_scheduler

    def check_quota():
        start = time.monotonic_ns()
        time.sleep(0.2)
        print("validated", time.monotonic_ns() - start)
        raise ValueError("quota exceeded:\nask for less")

    class Refusing(local_scheduler.LocalScheduler):
        def _validate(self, *_):
            check_quota()

    stepscope.torchx.install()
    stepscope.torchx.install()
    factories = {
        "local_cwd": local_scheduler.create_scheduler,
        "refusing": lambda name, **_: Refusing(name, local_scheduler.CWDImageProvider),
    }
    app = specs.AppDef("job", [specs.Role("echo", "/tmp", entrypoint="/bin/true")])
    with Runner("test", factories) as runner:
        runner.wait(runner.run(app, "local_cwd", {"log_dir": sys.argv[2]}), wait_interval=0.05)
        with contextlib.suppress(ValueError):
            runner.run(app, "refusing")


def torchx_newer_event():
    import logging

    import stepscope.torchx

    stepscope.torchx.install()
    logging.getLogger("torchx-events-null").info(
        '{"api": "schedule", "exception_type": "OSError", "error_code": 28, "wall_time_usec": 9}')


def torchx_read():
    from torchx.runner.events import TorchxEvent

    for line in open(sys.argv[2]):
        event = TorchxEvent.deserialize(line)
        failed = "failed" if event.raw_exception else "ok"
        print("event", event.api, event.scheduler or "-", failed, event.wall_time_usec)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
