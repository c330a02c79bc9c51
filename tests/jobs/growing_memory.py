"""remember keeps 2 MB in each step. featurize allocates four times that, and frees it."""

import time

import truth

history = []


def featurize():
    return len(b"x" * (8 << 20)) + sum(range(200_000))


def remember():
    history.append(b"y" * (2 << 20))


def main():
    for _ in range(301):
        truth.mark()
        featurize()
        remember()
        time.sleep(0.012)


main()
