"""itertools.cycle makes a DataLoader endless, and keeps every batch (after cgtuebingen/SSS-GS#6).

The batches come from workers, so they are shared memory. Fix: a generator that loops.
"""

import itertools
import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

EXPECTED = {"limit": 700, "cause": "shared_memory", "holder": "batches", "remedy": "yield from"}


class Views(Dataset):
    def __len__(self):
        return 50_000

    def __getitem__(self, index):
        return torch.full((3, 300, 300), index % 255 / 255)


def forever(iterable):
    while True:
        yield from iterable


def train(iterations):
    loader = DataLoader(Views(), batch_size=2, shuffle=True, num_workers=2)
    batches = forever(loader) if "fixed" in sys.argv else itertools.cycle(loader)
    colour = torch.zeros(3, 1, 1, requires_grad=True)
    optimizer = torch.optim.Adam([colour])
    for _ in range(iterations):
        optimizer.zero_grad()
        (next(batches)[..., ::4, ::4] - colour).abs().mean().backward()
        optimizer.step()
        time.sleep(0.25)
    print("result:", colour.sum().item())


torch.manual_seed(0)
train(250)
