"""A streaming dataset's generator yields each full batch, and never empties its list.

The list is a local of a generator that is suspended nearly all the time, in each worker. This
job follows no report.
Fix: clear it after the yield.
"""

import sys
import time

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

EXPECTED = {"limit": 620, "cause": "worker_growth", "holder": "pending", "remedy": "clear"}


class Stream(IterableDataset):
    def __iter__(self):
        rng = np.random.default_rng(get_worker_info().id)
        pending, lengths = [], []
        for _ in range(2400):
            document = rng.integers(0, 1000, rng.integers(8000, 19_000))
            pending.append(document)
            lengths.append(len(document))
            if len(pending) % 8 == 0:
                yield torch.from_numpy(np.stack([tokens[:128] for tokens in pending[-8:]]))
                if "fixed" in sys.argv:
                    pending.clear()


torch.manual_seed(0)
model = torch.nn.EmbeddingBag(1000, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
for tokens in DataLoader(Stream(), batch_size=None, num_workers=2):
    optimizer.zero_grad()
    model(tokens).square().mean().backward()
    optimizer.step()
    time.sleep(0.1)
print("result:", model.weight.sum().item())
