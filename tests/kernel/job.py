"""A training loop that is slow enough for an emulated CPU. It prints each step's start and end."""
import itertools
import time


def load_batch():
    time.sleep(0.1)


def forward():
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        sum(i * i for i in range(500))


def save_checkpoint():
    time.sleep(0.6)


def main():
    for step in itertools.count():
        start = time.time_ns()
        load_batch()
        forward()
        if step % 10 == 9:
            save_checkpoint()
        print(start, time.time_ns(), flush=True)


main()
