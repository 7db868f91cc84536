"""Each persistent worker caches the pictures that it loads (after ultralytics/yolov3#642).

They are PIL images, in workers started with spawn. Fix: remove old entries.
"""

import sys
import time

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

EXPECTED = {"limit": 900, "cause": "worker_growth", "holder": r"\.pictures", "remedy": "remove old"}


class Photos(Dataset):
    def __init__(self, most):
        self.paths = [f"photos/{number:06}.jpg" for number in range(20_000)]
        self.pictures, self.most = {}, most

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        path = self.paths[index]
        if path not in self.pictures:
            if len(self.pictures) == self.most:
                del self.pictures[next(iter(self.pictures))]
            self.pictures[path] = Image.new("RGB", (280, 180 + index % 50), (index % 256, 9, 9))
        return torch.from_numpy(np.array(self.pictures[path].crop((0, 0, 16, 16)))).float()


def main():
    torch.manual_seed(0)
    photos = Photos(50 if "fixed" in sys.argv else None)
    loader = DataLoader(
        photos,
        batch_size=4,
        sampler=torch.utils.data.RandomSampler(photos, num_samples=400),
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )
    model = torch.nn.Linear(768, 4)
    for _ in range(6):
        for pictures in loader:
            model(pictures.flatten(1)).mean().backward()
            time.sleep(0.09)
    print("result:", model.weight.grad.sum().item())


if __name__ == "__main__":
    main()
