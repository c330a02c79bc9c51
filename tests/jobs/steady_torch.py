"""A steady PyTorch loop with four loader processes. Nothing in it is slow, and nothing changes."""

import torch
import truth

torch.set_num_threads(1)


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 32 * 1200

    def __getitem__(self, index):
        return torch.randn(3, 32, 32).clamp(0, 1), index % 10


def main():
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(14400, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    for images, labels in torch.utils.data.DataLoader(Images(), batch_size=32, num_workers=4):
        truth.mark()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()


main()
