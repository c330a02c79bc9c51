"""Stand-ins for the questions that people ask about slow and hung jobs.

Usage: python3 questions.py SCENARIO [ARGUMENT...]
A line of output such as "odd PID" is the program's own record of what happened.
"""
import ctypes
import gc
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import time

FORK = multiprocessing.get_context("fork")


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def optimize(seconds=0.02):
    compute(seconds)


def loader(load, workers, count):
    """Yields what the workers load, from each in turn."""

    def serve(first, pipe):
        for index in range(first, count, workers):
            pipe.send(load(index))

    pipes = [FORK.Pipe(duplex=False) for _ in range(workers)]
    for first, (_, writer) in enumerate(pipes):
        FORK.Process(target=serve, args=(first, writer), daemon=True).start()
    for index in range(count):
        yield pipes[index % workers][0].recv()


def fetch_remote_batch(index):
    time.sleep(0.4)
    return index


def slow_workers():
    asked = unqueued_time()
    for index in loader(fetch_remote_batch, 4, 48):
        if index > 0 and index % 4 == 0:
            say("waited", int((unqueued_time() - asked) * 1e9))
        optimize()
        asked = unqueued_time()


def unqueued_time():
    """A clock that stands still while the thread waits for a CPU."""
    with open("/proc/thread-self/schedstat") as stats:
        return time.monotonic() - int(stats.read().split()[1]) / 1e9


def small_files(folder, mode):
    """The first 60 batches are cached. Later ones are evicted, or else costly to decode."""
    paths = [f"{folder}/{index}.bin" for index in range(40)]

    def read_sample(path, evict):
        file = os.open(path, os.O_RDONLY)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_RANDOM)
        if evict:
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        for offset in range(0, 32768, 4096):
            os.pread(file, 16, offset)
        os.close(file)

    def decode_sample():
        compute(0.03)

    def load(index):
        # As many as take the disk 30 ms, however fast it is.
        end = unqueued_time() + (0.03 if index >= 60 and mode == "disk" else 0)
        for path in itertools.cycle(paths):
            read_sample(path, evict=unqueued_time() < end)
            if unqueued_time() >= end:
                break
        if index >= 60 and mode == "decode":
            decode_sample()

    for path in paths:
        with open(path, "wb") as file:
            file.write(os.urandom(32768))
            os.fsync(file.fileno())
    requests, results = FORK.SimpleQueue(), FORK.SimpleQueue()

    def serve():
        while True:
            results.put(load(requests.get()))

    FORK.Process(target=serve, daemon=True).start()
    for index in range(140):
        requests.put(index)
        optimize(0.01)
        results.get()


def write_summary():
    time.sleep(600)


def uneven_ranks():
    barrier = FORK.Barrier(4)

    def train(rank):
        for _ in range(39 if rank == 2 else 40):
            optimize(0.005)
            time.sleep(0.02)
            barrier.wait()
        say("odd", os.getpid())
        write_summary()

    ranks = [FORK.Process(target=train, args=(rank,)) for rank in range(4)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()


def fork_with_lock():
    lock, taken = threading.Lock(), threading.Event()

    def hold():
        with lock:
            taken.set()
            time.sleep(0.2)

    def log_batch():
        say("stuck", os.getpid())
        with lock:
            pass

    threading.Thread(target=hold).start()
    taken.wait()
    child = FORK.Process(target=log_batch)
    child.start()
    child.join()


def join_before_reading():
    queue = FORK.Queue()
    child = FORK.Process(target=queue.put, args=(bytes(1 << 20),))
    child.start()
    say("stuck", child.pid)
    child.join()


def crash(delay):
    if delay:
        time.sleep(delay)
        say("stuck", os.getpid())
        os.kill(os.getpid(), signal.SIGKILL)


def dead_worker(delay):
    FORK.Pool(2).map(crash, [0, float(delay), 0, 0], chunksize=1)


def busy_workers(cpu=""):
    def work():
        if cpu:
            os.sched_setaffinity(0, {int(cpu)})
        end = time.monotonic() + 3
        while time.monotonic() < end:
            optimize(0.01)

    workers = [FORK.Process(target=work) for _ in range(4)]
    for process in workers:
        process.start()
    for process in workers:
        process.join()


def yielding_workers(cpu):
    os.sched_setaffinity(0, {int(cpu)})
    arrived = FORK.RawArray("q", 8)

    def meet(worker):
        arrived[worker] += 1
        while min(arrived) < arrived[worker]:
            os.sched_yield()

    def work(worker):
        for _ in range(120):
            list(map(meet, [worker] * 400))

    for worker in range(1, len(arrived)):
        FORK.Process(target=work, args=(worker,), daemon=True).start()
    work(0)


def full_collections():
    gc.disable()
    heap = list(map(list, itertools.repeat((), 5_000_000)))
    chosen = random.Random(7).sample(range(10, 100), 5)
    for step in range(100):
        optimize()
        if step in chosen:
            say("slow", time.time_ns() + 20_000_000)
            gc.collect()
    os._exit(0 if heap else 1)


def background_saver():
    state = [{"weight": float(index)} for index in range(400_000)]
    wanted = threading.Semaphore(0)

    def serialize_state():
        while wanted.acquire():
            start = time.time_ns()
            pickle.dumps(state)
            say("slow", (start + time.time_ns()) // 2)

    threading.Thread(target=serialize_state, daemon=True).start()
    chosen = random.Random(11).sample(range(10, 100, 3), 5)
    for step in range(100):
        if step in chosen:
            wanted.release()
        optimize()


def scan_history(history):
    # By the clock, so that a noisy host does not bend the trend.
    end = time.thread_time() + len(history) * 2e-4
    while time.thread_time() < end:
        max(map(len, history))


def growing_list():
    history = []
    for _ in range(150):
        history.append(bytearray(os.urandom(1000)) * 200)
        optimize(0.01)
        scan_history(history)


def denormals(library):
    scale = ctypes.CDLL(library).ScaleValues
    scale.argtypes = [ctypes.c_double]
    for step in range(120):
        optimize(0.01)
        start = time.thread_time_ns()
        scale(1.0 if step < 60 else 1e-310)
        say("scaled", time.thread_time_ns() - start)


def download_weights():
    time.sleep(600)


def one_hang():
    for step in range(150):
        optimize()
        if step == 100:
            download_weights()


def augment():
    compute(0.015)


def steady(steps="150", augments=""):
    for _ in range(int(steps)):
        time.sleep(0.005)
        if augments:
            augment()
        optimize()


def bursts():
    while True:
        compute(0.06)
        time.sleep(0.5)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
