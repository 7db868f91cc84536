"""A model is traced anew for each request (after pytorch/pytorch#35600).

Fix: trace it once.
"""

import sys
import time

import torch

EXPECTED = {
    "limit": 420,
    "cause": "main_growth",
    "library": "torch",
    "remedy": "once, outside the loop",
}

torch.manual_seed(0)
model = torch.nn.Sequential(
    *(m for _ in range(40) for m in (torch.nn.Linear(8, 8), torch.nn.Tanh()))
)
traced, total = None, 0.0
for _ in range(150):
    x = torch.randn(2, 8)
    if traced is None or "fixed" not in sys.argv:
        traced = torch.jit.trace(model, x, check_trace=False)
    with torch.no_grad():
        total += traced(x).sum().item()
    time.sleep(0.25)
print("result:", round(total, 3))
