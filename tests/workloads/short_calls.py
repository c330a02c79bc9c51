"""Loops of 60 passes. Pass 20 makes a long call of work(). No sample falls in any other call.

Usage: python3 short_calls.py SCENARIO
"""
import functools
import sys
import time
import types

PASSES = 60
LONG_PASS = 20


def work(is_long):
    if is_long:
        time.sleep(0.2)


def skip(_):
    pass


def by_name():
    for index in range(PASSES):
        is_long = index == LONG_PASS
        work(is_long)
        time.sleep(0.02)


def by_attribute():
    job = types.SimpleNamespace(step=work)
    for index in range(PASSES):
        is_long = index == LONG_PASS
        job.step(is_long=is_long)
        time.sleep(0.02)


def by_variable():
    for step in [work if index == LONG_PASS else skip for index in range(PASSES)]:
        step(True)
        time.sleep(0.02)


def by_changed_attribute():
    job = types.SimpleNamespace()
    for index in range(PASSES):
        job.step = work if index == LONG_PASS else skip
        job.step(True)
        time.sleep(0.02)


def through_a_cache():
    cached = functools.cache(work)
    for index in range(PASSES):
        is_long = index >= LONG_PASS
        cached(is_long)
        time.sleep(0.02)


globals()[sys.argv[1]]()
