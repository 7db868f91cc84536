"""Forward hooks save activations that nothing consumes (after meta-pytorch/opacus#176).

Only the hooks' closures refer to the list. Fix: clear it after each batch.
"""

import sys
import time

import torch
from torch import nn

EXPECTED = {"limit": 560, "cause": "main_growth", "holder": "activations", "remedy": "clear"}


def record_activations(model):
    activations = []

    def hook(module, inputs, output):
        if "fixed" in sys.argv and module is model[1]:
            activations.clear()
        activations.append(output.detach())

    for module in model.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_hook(hook)


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 512), nn.ReLU(), nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 2))
record_activations(model)
correct = 0
with torch.no_grad():
    for step in range(620):
        x = torch.randn(320 + step % 9 * 16, 8)
        correct += int((model(x).argmax(1) == (x[:, 0] > 0)).sum())
        time.sleep(0.1)
print("result:", correct)
