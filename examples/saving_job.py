"""A leaking job that saves when oomcast says so, and resumes with no step lost.

    until oomcast run --memory-limit 450M --save-signal USR1 --save-before 10s -- \\
        python saving_job.py checkpoint.pt; do :; done

It exits with 75 after saving, so that the loop, or Slurm's requeue, starts it afresh.
"""

import os
import signal
import sys
import threading
import time

import torch

STEPS = 400
LEAK_BYTES = 1 << 20
TRY_AGAIN = 75


def main(checkpoint: str) -> int:
    time_to_save = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: time_to_save.set())

    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = torch.nn.Linear(16, 1)
    first = 0
    if os.path.exists(checkpoint):
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        first = saved["next_step"]

    leak = []
    for step in range(first, STEPS):
        batch = torch.rand(32, 16, generator=torch.Generator().manual_seed(step))
        model.zero_grad()
        model(batch).pow(2).mean().backward()
        for weight in model.parameters():
            weight.data -= 0.01 * weight.grad
        leak.append(b"1" * LEAK_BYTES)
        time.sleep(0.05)  # stands in for the accelerator
        print("step", step, flush=True)
        # Save between steps, not in the handler, which can run in the middle of one.
        if time_to_save.is_set():
            torch.save({"model": model.state_dict(), "next_step": step + 1}, checkpoint + ".new")
            os.replace(checkpoint + ".new", checkpoint)
            return TRY_AGAIN
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
