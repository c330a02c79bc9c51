"""24,000 functions run before step 165 stalls in late_checkpoint."""

import time

import truth

COUNT, DEPTH = 24_000, 150
source = "".join(
    f"def f{n}(): " + (f"f{n + 1}()" if (n + 1) % DEPTH else "time.sleep(0.015)") + "\n"
    for n in range(COUNT)
)
functions = {"time": time}
exec(compile(source, "generated.py", "exec"), functions)


def late_checkpoint():
    time.sleep(0.7)


def train_step(index):
    functions[f"f{index * DEPTH % COUNT}"]()
    if index == 165:
        late_checkpoint()


def main():
    for index in range(176):
        truth.mark()
        train_step(index)


main()
