"""A recurrent cell runs over a stream, and its state carries the graph of every step.

This job follows no report. Fix: detach the state.
"""

import sys
import time

import torch

EXPECTED = {
    "limit": 480,
    "cause": "main_growth",
    "holder": "^state",
    "library": "torch",
    "remedy": r"detach\(\)",
}

torch.manual_seed(0)
cell, state = torch.nn.GRUCell(16, 16), torch.zeros(1, 16)
for _ in range(500):
    for _ in range(60):
        state = cell(torch.rand(1, 16), state)
    if "fixed" in sys.argv:
        state = state.detach()
    time.sleep(0.1)
print("result:", state.sum().item())
