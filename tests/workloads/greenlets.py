"""Like tasks.py, on gevent. Usage: python3 greenlets.py SCENARIO."""

import sys
import time

import gevent


def tell(*times):
    print("".join(f"span {one}\n" for one in times), end="")


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


def ask_backend(delay):
    gevent.sleep(delay)


def run_job(delay):
    start = time.time_ns()
    gevent.joinall([gevent.spawn(ask_backend, one) for one in (delay / 3, delay)])
    burn(0.001)
    return start, time.time_ns()


def settle():
    """Leaves the profiler time to set its probe, and then to see a switch with it."""
    gevent.sleep(0.3)
    gevent.sleep(0.3)


def take_jobs():
    settle()
    for index in range(30):  # at:jobs
        before = time.time_ns()
        # Until the loop has its watchpoint, a greenlet's passes are a gap.
        start, end = run_job(0.3 if index == 0 else 0.03)
        tell(before, start, end, time.time_ns())


def workers():
    gevent.joinall([gevent.spawn(take_jobs) for _ in range(3)])


def named_request(stepscope, seconds):
    settle()
    with stepscope.step("request", seconds=seconds):
        for _ in range(4):
            burn(seconds / 4)
            gevent.sleep(0.005)


def named():
    import stepscope

    gevent.joinall([gevent.spawn(named_request, stepscope, time) for time in (0.04, 0.08, 0.16)])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
