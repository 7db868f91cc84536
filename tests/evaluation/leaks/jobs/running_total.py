"""An evaluation adds losses to a running total, with graphs (after samuelyu2002/ImVisible#2).

Fix: add loss.item().
"""

import sys
import time

import torch
from torch import nn

EXPECTED = {"limit": 600, "cause": "main_growth", "holder": "running_loss", "remedy": r"item\(\)"}


def evaluate(model, batches):
    model.eval()
    running_loss, predictions = 0.0, []
    for _ in range(batches):
        images, labels = torch.rand(8, 3, 40, 40), torch.randint(5, (8,))
        logits = model(images)
        loss = nn.functional.cross_entropy(logits, labels)
        running_loss += loss.item() if "fixed" in sys.argv else loss
        predictions.extend(logits.argmax(1).tolist())
        time.sleep(0.1)
    return running_loss / batches


torch.manual_seed(0)
layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 5)
print(f"result: {evaluate(nn.Sequential(*layers), 620):.3f}")
