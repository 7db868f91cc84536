"""An unpaced DataLoader over a Python list. Usage: loader_job.py images|text.

Prints its samples so far for each line of input.
"""

import select
import sys
import time

import torch
from torch.utils.data import DataLoader, RandomSampler


class Images:
    def __init__(self):
        self.names = [f"image {i}".ljust(100) for i in range(500_000)]

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        return torch.full((3, 128, 128), float(len(self.names[index]))).flip(2) / 255


class Text(Images):
    def __getitem__(self, index):
        return torch.tensor([ord(letter) for letter in self.names[index] * 5]) / 255


torch.set_num_threads(1)
dataset = {"images": Images, "text": Text}[sys.argv[1]]()
sampler = RandomSampler(dataset, replacement=True, num_samples=10**9)
for step, batch in enumerate(DataLoader(dataset, 16, sampler=sampler, num_workers=2)):
    batch.mean()
    if select.select([sys.stdin], [], [], 0)[0]:
        if not sys.stdin.readline():
            break
        print(step * len(batch), time.monotonic(), flush=True)
