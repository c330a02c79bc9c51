"""A third of the time goes to save_checkpoint, which is in no batch. The truth is of the
training batches.
"""

import time

import truth


def train_step():
    sum(range(50_000))
    time.sleep(0.019)


def train_one_epoch():
    for _ in range(75):
        start = time.time_ns()
        train_step()
        truth.tell(start)


def validate():
    for _ in range(8):
        time.sleep(0.015)


def save_checkpoint():
    time.sleep(0.9)


def main():
    for _ in range(4):
        train_one_epoch()
        validate()
        save_checkpoint()


main()
