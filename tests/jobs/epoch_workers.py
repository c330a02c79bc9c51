"""DataLoader workers are made anew for every epoch, and each must first build an index.
Right: 8 epochs of 25 = 200 steps; every 25th waits ~0.4 s for a new worker, which is in
build_index.
"""

import torch
import time
import truth

torch.set_num_threads(1)


def build_index(worker):
    table = {}
    for k in range(900_000):
        table[f"clip-{k}"] = k
    torch.utils.data.get_worker_info().dataset.table = table


class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 25 * 16

    def __getitem__(self, k):
        return torch.full((32, 256), float(self.table[f"clip-{k}"]) / 400)


def main():
    net = torch.nn.Sequential(torch.nn.Linear(256, 768), torch.nn.Tanh(), torch.nn.Linear(768, 256))
    optimizer = torch.optim.SGD(net.parameters(), 0.001)
    loader = torch.utils.data.DataLoader(
        Clips(), batch_size=16, num_workers=1, worker_init_fn=build_index
    )
    start = time.time_ns()
    for epoch in range(8):
        for batch in loader:
            optimizer.zero_grad()
            net(batch).square().mean().backward()
            optimizer.step()
            truth.tell(start)
            start = time.time_ns()


main()
