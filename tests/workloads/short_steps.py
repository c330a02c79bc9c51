"""Steps of 3 ms, most of which no sample falls in. Step 500 also sleeps in flush_cache."""
import time


def tokenize():
    end = time.thread_time() + 0.003
    while time.thread_time() < end:
        pass


def flush_cache():
    time.sleep(0.4)


for index in range(800):
    tokenize()
    if index == 500:
        flush_cache()
