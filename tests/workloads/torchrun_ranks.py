"""A DistributedDataParallel job for torchrun. One rank turns slow once a file exists.

Usage: torchrun ... torchrun_ranks.py SLOW_RANK FILE
That rank prints "slow STEP UNIX_SECONDS" at its first slow step.
"""
import os
import re
import sys
import time

import torch
import torch.distributed as dist
from torch import nn


def load_batch():
    time.sleep(0.02)
    return torch.randn(32, 64)


def tokenize(count):
    return sum(len(re.findall(r"\w+", "the quick brown fox " * 50)) for _ in range(count))


def main(slow_rank, trigger):
    dist.init_process_group("gloo")
    torch.set_num_threads(1)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 1)))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    is_slow = False
    for step in range(100_000):
        if not is_slow and dist.get_rank() == slow_rank and os.path.exists(trigger):
            is_slow = True
            print("slow", step, time.time(), flush=True)
        if is_slow:
            tokenize(1500)
        loss = model(load_batch()).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


main(int(sys.argv[1]), sys.argv[2])
