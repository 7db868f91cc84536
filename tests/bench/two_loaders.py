"""Prints, for each of N rounds, the seconds for 50 batches from oomcast's loader and from two of
PyTorch's. They take turns in a random order, and the training does nothing."""

import itertools
import random
import sys
import time

import torch

import oomcast.data


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 10**9

    def __getitem__(self, index):
        return torch.full((3, 32, 32), float(index))


kinds = (oomcast.data.DataLoader, torch.utils.data.DataLoader, torch.utils.data.DataLoader)
for turn in range(int(sys.argv[1])):
    if turn % 10 == 0:  # each set of workers has a pace of its own
        loaders = [iter(kind(Images(), 32, num_workers=1)) for kind in kinds]
    seconds = [0.0] * 3
    for which in random.sample(range(3), 3):
        began = time.perf_counter()
        for _ in itertools.islice(loaders[which], 50):
            pass
        seconds[which] = time.perf_counter() - began
    print(*seconds)
