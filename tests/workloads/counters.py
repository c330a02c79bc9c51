"""Loops of each kind that has a counter, with passes shorter than the time between two samples.

Usage: python3 counters.py KIND...
Prints a line for each pass: the loop's own number for it, and two times between which it began.
"""
import itertools
import sys
import time

PASSES = 150
heads = []


def work(number):
    end = time.thread_time() + (0.007, 0.003, 0.006)[len(heads) % 3]
    heads.append((number, ended[0], time.time_ns()))
    while time.thread_time() < end:
        pass
    ended[0] = time.time_ns()


def over_range():
    for number in range(1000, 1000 + PASSES):
        work(number)


def over_list():
    for number in list(range(PASSES)):
        work(number)


def over_enumerate():
    for number, _ in enumerate(itertools.repeat(None, PASSES), 1):
        work(number)


def over_zip():
    for number, _ in zip(range(PASSES), itertools.repeat(None)):
        work(number)


def in_while():
    number = 0
    while number < PASSES:
        work(number)
        number += 1


def in_while_true():
    number = 0
    while True:
        work(number)
        number += 1
        if number == PASSES:
            break


def resumed(done=41):
    for number in range(done + 1, max(done, 0) + PASSES + 1):
        work(number)


def restored():
    number = 0
    if heads is not None:
        _, number = divmod(300, 1000)
    while number < 300 + PASSES:
        work(number)
        number += 1


def from_keyword():
    items = itertools.repeat(None, PASSES)
    for number, _ in enumerate(items if heads else iter(items), start=7):
        work(number)


def counting_down():
    left = PASSES
    while left > 0:
        work(left)
        left -= 1


class Loop:
    def __init__(self):
        self.step = 0

    def run(self):
        while self.step < PASSES:
            work(self.step)
            self.step += 1


def in_attribute():
    Loop().run()


def brief(number):
    end = time.thread_time() + (0.001 if number > 5 else 0.1)
    while time.thread_time() < end:
        pass


def brief_calls():
    """Samples fall in few of the calls, but in each sleep."""
    for number in range(PASSES):
        brief(number)
        time.sleep(0.02)


def over_tqdm():
    import tqdm
    bar = tqdm.tqdm(range(PASSES))
    ended[0] = time.time_ns()
    for number in bar:
        work(number)


def over_loader():
    import torch
    batches = iter(torch.utils.data.DataLoader(range(PASSES), batch_size=None))
    ended[0] = time.time_ns()
    for number in batches:
        work(number)


for kind in sys.argv[1:]:
    time.sleep(0.2)
    ended = [time.time_ns()]
    globals()[kind]()
for head in heads:
    print(*head)
