"""A loop of fixed work. With an argument, each step does a tenth more of it, in augment."""
import sys

STEPS = 1000
WORK = 200_000


def compute(count: int) -> None:
    total = 0
    for number in range(count):
        total += number % 7


def forward() -> None:
    compute(WORK * 2 // 5)


def backward() -> None:
    compute(WORK * 3 // 5)


def augment() -> None:
    compute(WORK // 10)


def main() -> None:
    for _ in range(STEPS):
        forward()
        backward()
        if len(sys.argv) > 1:
            augment()


main()
