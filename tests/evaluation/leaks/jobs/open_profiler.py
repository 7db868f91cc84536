"""The profiler records a whole training run (after Lightning-AI/pytorch-lightning#10717).

Fix: a schedule that records a few steps.
"""

import sys
import time

import torch

EXPECTED = {
    "limit": 500,
    "cause": "main_growth",
    "library": "torch|libc10",
    "remedy": r"schedule\(wait",
}

torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(40)))
optimizer = torch.optim.Adam(model.parameters())
few_steps = torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1)
profiler = torch.profiler.profile(
    schedule=few_steps if "fixed" in sys.argv else None, record_shapes=True, profile_memory=True
)
profiler.start()
for _ in range(600):
    optimizer.zero_grad()
    loss = model(torch.randn(2, 4)).square().mean()
    loss.backward()
    optimizer.step()
    profiler.step()
    time.sleep(0.1)
print("result:", loss.item(), flush=True)
