"""Exceptions are stored, and their tracebacks keep each frame's locals (after mikedh/trimesh#2450).

Here they come from samples that fail a check. Fix: keep the latest few, or only their text.
"""

import sys
import time

import torch

EXPECTED = {"limit": 580, "cause": "main_growth", "holder": "failures", "remedy": "Drop them"}


def load_scan(index):
    volume = torch.full((16 + index % 9, 128, 128), 0.5)
    if index % 3 == 0:
        raise ValueError(f"scan {index} has no label")
    return volume[0, 0].clone()


model = torch.nn.Linear(128, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
failures = []
for index in range(1200):
    try:
        scan = load_scan(index)
    except ValueError as error:
        failures.append((index, error))
        if "fixed" in sys.argv:
            del failures[:-10]
        continue
    optimizer.zero_grad()
    model(scan).square().mean().backward()
    optimizer.step()
    time.sleep(0.075)
print(len(failures), "scans were skipped")
