"""A plain loop that leaks, saves when oomcast says so, and resumes with no step lost.

    oomcast run --memory-limit 900M --restart 10 -- \\
        torchrun --nproc_per_node=2 restarting_job.py checkpoint.pt

It also runs as one process, with `python` in place of `torchrun`.
"""

import argparse
import os
import sys
import time

import torch
import torch.distributed as dist

# PyTorch imports this later by itself, and it then keeps the process group for ever. Gloo's threads
# would outlive destroy_process_group(), and can abort the process while Python shuts down.
import torch.distributed.nn

import oomcast

TRY_AGAIN = 75


def on_any_rank(value: bool) -> bool:
    if not dist.is_initialized():
        return value
    flag = torch.tensor(int(value), device="cuda" if dist.get_backend() == "nccl" else "cpu")
    dist.all_reduce(flag, op=dist.ReduceOp.MAX)
    return bool(flag)


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--leak-kib", type=int, default=512, help="at each step")
    options = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    rank = int(os.environ.get("RANK", 0))
    model = trained = torch.nn.Linear(16, 1)
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        trained = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    first = 0
    if os.path.exists(options.checkpoint):
        saved = torch.load(options.checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first = saved["step"]

    history = []
    for step in range(first + 1, options.steps + 1):
        batch = torch.rand(32, 16, generator=torch.Generator().manual_seed(step * 1000 + rank))
        optimizer.zero_grad()
        (trained(batch) - batch[:, :1]).pow(2).mean().backward()
        optimizer.step()
        history.append(torch.ones(options.leak_kib << 8))
        time.sleep(0.05)  # stands in for the accelerator
        if rank == 0:
            print("step", step, flush=True)

        # Each rank answers for itself, so they agree before they act.
        if on_any_rank(oomcast.should_save()):
            if rank == 0:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save({**state, "step": step}, options.checkpoint + ".new")
                os.replace(options.checkpoint + ".new", options.checkpoint)
            on_any_rank(True)  # waits for the save: torchrun ends all ranks when one exits
            oomcast.saved(options.checkpoint, step)
            return TRY_AGAIN
    if rank == 0:
        print("weights", model.weight.tolist())
    return 0


if __name__ == "__main__":
    status = main()
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
    sys.exit(status)
