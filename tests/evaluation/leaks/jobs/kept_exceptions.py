"""Exceptions are stored, and their tracebacks keep each frame's locals (after mikedh/trimesh#2450).

Here they come from samples that fail a check. Fix: write them to a file as they come.
"""

import sys
import time
from pathlib import Path

import torch

EXPECTED = {"limit": 580, "cause": "main_growth", "holder": "failures", "remedy": "to a file"}


def load_scan(index):
    volume = torch.full((16 + index % 9, 128, 128), 0.5)
    if index % 3 == 0:
        raise ValueError(f"scan {index} has no label")
    return volume[0, 0].clone()


def write_failures():
    with open("skipped.txt", "a") as file:
        file.writelines(f"{index} {error}\n" for index, error in failures)
    failures.clear()


model = torch.nn.Linear(128, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
failures = []
for index in range(1200):
    try:
        scan = load_scan(index)
    except ValueError as error:
        failures.append((index, error))
        if "fixed" in sys.argv:
            write_failures()
        continue
    optimizer.zero_grad()
    model(scan).square().mean().backward()
    optimizer.step()
    time.sleep(0.075)
write_failures()
print("result:", len(Path("skipped.txt").read_text()))
