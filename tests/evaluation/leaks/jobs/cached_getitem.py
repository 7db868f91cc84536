"""lru_cache(maxsize=None) on a Dataset's __getitem__, in workers (after MoonshotAI/Kimi-Audio#117).

Fix: a small maxsize.
"""

import sys
import time
from functools import lru_cache

import torch
from torch.utils.data import DataLoader, Dataset

EXPECTED = {"limit": 620, "cause": "worker_growth", "holder": "__getitem__", "remedy": "maxsize"}


class LazyClips(Dataset):
    def __len__(self):
        return 2400

    @lru_cache(maxsize=16 if "fixed" in sys.argv else None)  # noqa: B019
    def __getitem__(self, index):
        return {"waveform": torch.randn(40_000 + index * 7919 % 30_000), "speaker": index % 10}


def collate(clips):
    crops = torch.stack([clip["waveform"][:1024] for clip in clips])
    return crops, torch.tensor([clip["speaker"] for clip in clips])


torch.manual_seed(0)
model = torch.nn.Linear(1024, 10)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
for crops, speakers in DataLoader(LazyClips(), 4, shuffle=True, num_workers=2, collate_fn=collate):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(crops), speakers).backward()
    optimizer.step()
    time.sleep(0.1)
print("result:", model.weight.sum().item())
