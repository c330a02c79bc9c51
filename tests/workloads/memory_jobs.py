"""Loops that keep, free or copy memory.

Usage: python3 memory_jobs.py SCENARIO [ARGUMENT]
Each prints "grew BYTES", the growth of its anonymous memory in a step by the kernel's own count.
"""
import mmap
import os
import sys
import time

MEGABYTE = 1 << 20
history = []


def anonymous_bytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))


def train(work, count=200):
    before = anonymous_bytes()
    for step in range(count):
        work(step)
        sum(range(200_000))
        time.sleep(0.015)
    print("grew", (anonymous_bytes() - before) // count)


def touched(size):
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    for offset in range(0, size, mmap.PAGESIZE):
        pages[offset] = 1  # at:touch
    return pages


def scratch_space():
    with mmap.mmap(-1, 4 * MEGABYTE, mmap.MAP_PRIVATE) as pages:
        pages.write(history[0])


def mapped():
    """Keeps pages that malloc never sees, beside larger ones that it frees."""
    history.append(b"x" * (4 * MEGABYTE))
    train(lambda _: (scratch_space(), history.append(touched(MEGABYTE))), 250)


def parse_batch():
    return len([{"id": i, "value": i * 0.5} for i in range(6000)])


def log_metrics(step):
    history.extend({"step": step, "name": f"metric-{i}-{step}"} for i in range(1500))  # at:log


def small_objects():
    """What it keeps lies in pages that the batch's objects have touched first."""
    train(lambda step: (parse_batch(), log_metrics(step)), 500)


def fill_cache(step):
    if step < 120:
        history.append(b"x" * MEGABYTE)


def levels_off():
    train(fill_cache, 240)


def reads_a_file(path):
    """Its resident memory grows, but only by a file's pages."""
    with open(path, "wb+") as file:
        file.truncate(200 * MEGABYTE)
        pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        train(lambda step: pages.find(b"x", step * MEGABYTE, (step + 1) * MEGABYTE))


def make_buffer(_):
    return len(b"x" * (48 * MEGABYTE))  # at:buffer


def refaults():
    train(make_buffer, 80)


def read_records(step):
    return sum(len(record) for record in history[step * 4000:(step + 1) * 4000])  # at:read


def forked_reader():
    history.extend(bytes(200) + b"%d" % i for i in range(600_000))
    if os.fork() == 0:
        train(read_records, 150)
        sys.exit()
    os.wait()


def forked_adder():
    """It reads fresh memory before it writes to it, which faults as a copy does."""
    def add(_):
        with mmap.mmap(-1, 8 * MEGABYTE, mmap.MAP_PRIVATE) as pages:
            for offset in range(0, len(pages), mmap.PAGESIZE):
                pages[offset] += 1

    if os.fork() == 0:
        train(add, 100)
        sys.exit()
    os.wait()


def reads_shared_memory():
    pages = mmap.mmap(-1, 150 * MEGABYTE)
    pages.write(bytes(len(pages)))
    if os.fork() == 0:
        train(lambda step: pages.find(b"x", step * MEGABYTE, (step + 1) * MEGABYTE), 150)
        sys.exit()
    os.wait()


def keeps_shared_memory():
    # The host's shared memory falls meanwhile, as when another job ends.
    others = os.memfd_create("others")
    os.posix_fallocate(others, 0, 300 * MEGABYTE)

    def keep(step):
        if step == 30:
            os.close(others)
        if step == 150:
            print("pid", os.getpid(), "is at step 150", flush=True)
        history.append(mmap.mmap(-1, MEGABYTE))
        history[-1].write(bytes(MEGABYTE))

    train(keep)


def hoards():
    train(lambda _: history.append(b"x" * MEGABYTE), int(sys.argv[2]))  # at:hoard


def torch_outputs():
    """Its activations are larger than what it keeps, and take every page fault."""
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(
        torch.nn.Linear(256, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 256)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step(_):
        output = model(torch.randn(128, 256))
        optimizer.zero_grad()
        output.square().mean().backward()
        optimizer.step()
        history.append(output.detach().repeat(3, 1))  # at:torch

    train(step, 300)


if sys.argv[1] == "reads_a_file":
    reads_a_file(sys.argv[2])
else:
    globals()[sys.argv[1]]()
