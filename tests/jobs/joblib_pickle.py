"""Each joblib task is sent a large dictionary, so pickling outweighs the work.
Right: 30 steps; the main thread waits in Parallel while a feeder thread pickles, and workers
unpickle. price is trivial.
"""

from joblib import Parallel, delayed
import time
import truth


def price(catalogue, key):
    return catalogue[key][0] * 2


def price_all(pool, catalogue):
    return pool(delayed(price)(catalogue, f"item{k}") for k in range(4))


def main():
    catalogue = {f"item{k}": (k, k / 3, str(k)) for k in range(60_000)}
    with Parallel(n_jobs=2, batch_size=1) as pool:
        for index in range(30):
            start = time.time_ns()
            price_all(pool, catalogue)
            truth.tell(start)


if __name__ == "__main__":
    main()
