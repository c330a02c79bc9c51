"""A small training loop for the demo: it fits a linear model to made-up data until it is stopped.

Every 16th batch comes from slow storage, and every 50th is corrupt.
"""

import array
import itertools
import random
import time
import zlib

FEATURES = 128
ROWS = 1024

Vector = list[float]
Batch = list[tuple[Vector, float]]


def make_shard() -> bytes:
    values = array.array("f", (random.randint(-9, 9) / 10 for _ in range(ROWS * FEATURES)))
    return zlib.compress(values.tobytes())


class Dataset:
    def __init__(self) -> None:
        self.shard = make_shard()

    def fetch_cold_shard(self) -> None:
        time.sleep(0.09)

    def load_batch(self, index: int) -> Batch:
        if index % 16 == 15:
            self.fetch_cold_shard()
        shard = self.shard[:-100] if index % 50 == 49 else self.shard
        values = array.array("f", zlib.decompress(shard)).tolist()
        rows = [values[at:at + FEATURES] for at in range(0, len(values), FEATURES)]
        return [(row, 3 * row[0] - row[1]) for row in rows]


class Model:
    def __init__(self) -> None:
        self.weights = [0.0] * FEATURES

    def forward(self, batch: Batch) -> Vector:
        return [sum(map(float.__mul__, self.weights, row)) - label for row, label in batch]

    def backward(self, batch: Batch, errors: Vector) -> None:
        for (row, _), error in zip(batch, errors):
            for feature, value in enumerate(row):
                self.weights[feature] -= error * value / ROWS


def train_step(model: Model, dataset: Dataset, index: int) -> None:
    batch = dataset.load_batch(index)
    model.backward(batch, model.forward(batch))


def main() -> None:
    model, dataset = Model(), Dataset()
    for index in itertools.count():
        try:
            train_step(model, dataset, index)
        except zlib.error as error:
            print(f"step {index}: {error}")


if __name__ == "__main__":
    main()
