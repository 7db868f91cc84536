"""A search passes a new model to torch.compile for each trial, with its limit on graphs raised.

This job follows no report. Fix: torch.compiler.reset() every few steps.
"""

import sys

import torch

EXPECTED = {
    "limit": 400,
    "cause": "main_growth",
    "holder": r"torch\.(_dynamo|_functorch|_subclasses|_guards|fx|compile)",
    "remedy": r"torch\.compiler\.reset\(\) every few steps",
}

torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1000
torch.manual_seed(0)
total = 0.0
for width in range(8, 168):
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(6)))
    total += (
        torch.compile(model, backend="aot_eager", dynamic=False)(torch.ones(width)).sum().item()
    )
    if "fixed" in sys.argv and width % 5 == 0:
        torch.compiler.reset()
print("result:", total)
