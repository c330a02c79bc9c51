"""A table grows by concat inside the loop, so each pass copies all that came before.
Right: 250 steps; a trend, in append_rows (concat: copying and page faults).
"""

import time
import numpy
import pandas
import truth


def summarise(random):
    part = pandas.DataFrame(random.normal(size=(2500, 24)))
    return part.rolling(20, min_periods=1).mean().rank()


def append_rows(table, part):
    return pandas.concat([table, part], ignore_index=True)


def main():
    random = numpy.random.default_rng(0)
    table = summarise(random)
    for index in range(250):
        start = time.time_ns()
        table = append_rows(table, summarise(random))
        truth.tell(start)


main()
