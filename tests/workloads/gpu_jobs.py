"""Training loops on the stand-in for a GPU.

Usage: python3 gpu_jobs.py RUNTIME_LIBRARY SCENARIO SECONDS
At its end it prints the time that it has waited for the GPU, and that its kernels have taken.
"""
import ctypes
import sys
import time

cuda = ctypes.CDLL(sys.argv[1])
totals = {"waited": 0, "kernels": 0}


def prepare_batch(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def launch(seconds):
    totals["kernels"] += int(seconds * 1e9)
    cuda.cudaLaunchKernel(ctypes.c_long(int(seconds * 1e9)))


def read_loss(call):
    start = time.monotonic_ns()
    call()  # at:read_loss
    totals["waited"] += time.monotonic_ns() - start


def item():
    """As loss.item() does."""
    launch(0.05)
    prepare_batch(0.005)
    read_loss(cuda.cudaMemcpyAsync)


def synchronize():
    launch(0.05)
    prepare_batch(0.005)
    read_loss(cuda.cudaStreamSynchronize)


def full_queue():
    prepare_batch(0.005)
    start = time.monotonic_ns()
    launch(0.05)
    totals["waited"] += time.monotonic_ns() - start


def slow_host():
    """Its launches take about a tenth of its time, and never wait."""
    prepare_batch(0.04)
    for _ in range(400):
        launch(0.00002)


def main():
    step = globals()[sys.argv[2]]
    if step is full_queue:
        cuda.cudaLaunchKernel(ctypes.c_long(200_000_000))
    start = time.monotonic_ns()
    while time.monotonic_ns() - start < float(sys.argv[3]) * 1e9:
        step()
    for name, ns in {**totals, "took": time.monotonic_ns() - start}.items():
        print(name, ns)


main()
