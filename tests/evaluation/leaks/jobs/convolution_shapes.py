"""Convolutions on the CPU get pictures of every size (after pytorch/pytorch#27971).

oneDNN's cached kernels lie between freed activations. Fix: the printed setting, of either.
"""

import random
import time

import torch

EXPECTED = {
    "limit": 480,
    "cause": "main_growth",
    "library": r"torch|dnnl|libc\.so",
    "remedy": r"run with (?P<environment>\w+=\d+( and \w+=\d+)?)",
}

random.seed(0)
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Conv2d(3, 24, 3), torch.nn.ReLU(), torch.nn.Conv2d(24, 24, 3))
total = 0.0
for _ in range(300):
    with torch.no_grad():
        total += model(torch.rand(2, 3, *random.sample(range(60, 260), 2))).mean().item()
    time.sleep(0.2)
print("result:", total)
