"""A gevent worker. Each job fans out to three greenlets; a fourth now and then hogs the thread.
Right: 200 steps; every 20th is ~150 ms slower, on the CPU in rebuild_cache. None fails.
"""

from gevent import monkey

monkey.patch_all()
import time  # noqa: E402
import gevent  # noqa: E402
import truth  # noqa: E402


def render(size):
    return sum(k * k % 7 for k in range(size))


def call_backend(delay):
    time.sleep(delay)
    return render(40_000)


def rebuild_cache():
    return sorted(str(k * 7919 % 100003) for k in range(450_000))


def handle_job(index):
    if index % 20 == 19:
        gevent.spawn(rebuild_cache)
    gevent.joinall([gevent.spawn(call_backend, delay) for delay in (0.004, 0.008, 0.014)])


def worker():
    for index in range(200):
        start = time.time_ns()
        handle_job(index)
        truth.tell(start)


gevent.spawn(worker).join()
