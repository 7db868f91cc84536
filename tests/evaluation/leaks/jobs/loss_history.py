"""Every loss goes into a history with its graph (after rballester/tntorch#19).

The held-out loss is never backpropagated, so its graph keeps the activations. Fix: .item().
"""

import random
import sys
import time

import torch

EXPECTED = {"limit": 590, "cause": "main_growth", "holder": "loss_history", "remedy": r"item\(\)"}


class Fitter:
    def __init__(self):
        self.model = torch.nn.Sequential(
            torch.nn.Linear(16, 512), torch.nn.GELU(), torch.nn.Linear(512, 1)
        )
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3)
        self.loss_history = []
        self.step_times = []

    def loss(self, rows):
        x = torch.randn(rows, 16)
        return torch.nn.functional.mse_loss(self.model(x), x.sum(1, keepdim=True))

    def fit(self, steps):
        for _ in range(steps):
            self.optimizer.zero_grad()
            self.loss(32).backward()
            self.optimizer.step()
            held_out = self.loss(random.randint(150, 270))
            self.loss_history.append(held_out.item() if "fixed" in sys.argv else held_out)
            self.step_times.append(time.time())
            time.sleep(0.1)


random.seed(1)
torch.manual_seed(0)
fitter = Fitter()
fitter.fit(620)
print("result:", sum(map(float, fitter.loss_history)))
