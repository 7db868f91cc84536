"""A slice of each batch's hidden states keeps all of them (after ViCCo-Group/thingsvision#150).

Every feature is wanted, so the list cannot be bounded. Fix: clone the slice.
"""

import sys
import time

import torch

EXPECTED = {
    "limit": 580,
    "cause": "main_growth",
    "holder": "features",
    "remedy": r"store a clone\(\)",
}


@torch.no_grad()
def extract(model, batches):
    features = []
    for _ in range(batches):
        first_token = model(torch.randint(1000, (3, 197)))[:, 0]
        features.append(first_token.clone() if "fixed" in sys.argv else first_token)
        time.sleep(0.1)
    return torch.cat(features)


torch.manual_seed(0)
print("result:", extract(torch.nn.Embedding(1000, 384), 600).sum().item())
