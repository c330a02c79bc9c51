"""Runs a job, and records when one of its loops, or one of its framework's, comes to its head.

Usage: python3 heads.py FILE HEADER JOB [ARGUMENT...]
The loop is the one that begins with the text HEADER, in the file whose path ends with FILE. Its
body gets one more statement, which reads the clock. At the end each reading is printed
as "head TIME".
"""
import ast
import builtins
import importlib.machinery
import sys
import time

FILE, HEADER = sys.argv[1:3]
builtins.heads_, builtins.clock_ = [], time.time_ns


def compile_with_clock(source, path):
    tree = ast.parse(source)
    for loop in ast.walk(tree) if path.endswith(FILE) else []:
        if isinstance(loop, (ast.For, ast.While)) and ast.unparse(loop).startswith(HEADER):
            reading = ast.parse("heads_.append(clock_())").body[0]
            loop.body.append(ast.increment_lineno(reading, loop.end_lineno - 1))
    return compile(tree, path, "exec")


def get_code(loader, name, usual=importlib.machinery.SourceFileLoader.get_code):
    if not loader.path.endswith(FILE):
        return usual(loader, name)
    return compile_with_clock(loader.get_source(name), loader.path)


importlib.machinery.SourceFileLoader.get_code = get_code
del sys.argv[:3]
with open(sys.argv[0]) as job:
    exec(compile_with_clock(job.read(), sys.argv[0]), {"__name__": "__main__"})
for time_ns in builtins.heads_:
    print("head", time_ns)
