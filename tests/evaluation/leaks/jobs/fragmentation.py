"""Small results stay between large temporaries, so glibc can reuse none of the freed space.

dask/dask#3530 explains the moving mmap threshold behind it. The results that Python keeps come to
under 1 MiB. Fix: MALLOC_MMAP_THRESHOLD_ in the environment, which the runner takes from the
printed remedy.
"""

import time

import torch

EXPECTED = {
    "limit": 600,
    "cause": "main_growth",
    "library": r"libc\.so",
    "remedy": r"(?P<environment>MALLOC_MMAP_THRESHOLD_=\d+)",
}

torch.manual_seed(0)
model = torch.nn.Linear(8, 1024)
scores = []
with torch.no_grad():
    for _ in range(620):
        scores.append(model(torch.randn(256, 8)).mean(1))
        time.sleep(0.1)
print("result:", torch.cat(scores).mean())
