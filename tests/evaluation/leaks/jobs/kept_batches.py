"""Tensors from workers are kept in a list, in shared memory (after pytorch/pytorch#11201).

Each is kept whole, so cloning it would save nothing. Fix: clear the list once it has been scored.
"""

import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset

EXPECTED = {"limit": 660, "cause": "shared_memory", "holder": "all_masks", "remedy": "clear"}


class Slides(Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        return {"features": torch.rand(64), "mask": torch.full((720, 720), index % 2 == 0)}


def validate(model):
    all_masks, all_scores, area = [], [], 0
    for batch in DataLoader(Slides(), batch_size=4, num_workers=2):
        with torch.no_grad():
            all_scores.append(model(batch["features"]))
        all_masks.append(batch["mask"])
        if "fixed" in sys.argv and len(all_masks) == 10:
            area += sum(int(masks[:, 0].sum()) for masks in all_masks)
            all_masks.clear()
        time.sleep(0.25)
    print("result:", area + sum(int(masks[:, 0].sum()) for masks in all_masks))


validate(torch.nn.Linear(64, 1))
