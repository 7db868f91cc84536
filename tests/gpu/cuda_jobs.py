"""Jobs that train on a GPU. Usage: cuda_jobs.py JOB STEPS

Those that leak gain about 2 MiB of host memory in each step of 30 ms. With FIXED in the
environment they do what oomcast's remedy says. Each rank appends what it has trained on to
seen-RANK.txt.
"""

import ctypes
import os
import sys
import time

import torch

from oomcast.data import DataLoader

STEPS = int(sys.argv[2])
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
FIXED = "FIXED" in os.environ
STEP_SECONDS = 0.03
FLOATS_IN_MIB = 1 << 18
# NCCL refuses two ranks on one GPU of one host, so each rank is given a host name of its own.
os.environ["NCCL_HOSTID"] = f"rank-{RANK}"


def note(*values):
    with open(f"seen-{RANK}.txt", "a") as file:
        print(*values, file=file)


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 2 * STEPS

    def __getitem__(self, index):
        return torch.full((FLOATS_IN_MIB // 1024, 1024), float(index))


def train(after_step, dataset=None):
    model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.ReLU()).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-12)
    loader = DataLoader(
        dataset or Images(), 2, num_workers=2, pin_memory=True, multiprocessing_context="fork"
    )
    for batch in loader:
        optimizer.zero_grad()
        output = model(batch.cuda(non_blocking=True))
        output.mean().backward()
        optimizer.step()
        note(batch[:, 0, 0].tolist())
        after_step(batch, output.detach())
        time.sleep(STEP_SECONDS)


def healthy():
    """What it keeps is on the GPU."""
    outputs = []
    train(lambda _, output: outputs.append(output))


def pinned_batches():
    batches = []

    def keep(batch, _):
        batches.append(batch)
        if FIXED:
            del batches[:-8]

    train(keep)


def pinned_outputs():
    """A copy to the host that does not block is made in pinned memory."""
    outputs = []

    def keep(_, output):
        outputs.append(output.to("cpu", non_blocking=True))
        if FIXED:
            del outputs[:-8]

    train(keep)


def host_outputs():
    on_gpu, on_host = [], []

    def keep(_, output):
        on_gpu.append(torch.cat([output, output]))
        on_host.append(output.cpu())
        if FIXED:
            del on_host[:-8]

    train(keep)


def running_total():
    """The tensors are on the GPU, and the nodes of their graph on the host."""
    weight = torch.ones(4, device="cuda", requires_grad=True)
    total = torch.zeros((), device="cuda")

    def add(*_):
        nonlocal total
        loss = weight
        for _ in range(3200):
            loss = loss + 1
        total = total + (loss.sum().detach() if FIXED else loss.sum())

    train(add)


def open_profiler():
    weight = torch.ones(4, device="cuda")
    profiler = torch.profiler.profile(record_shapes=True)
    if not FIXED:
        profiler.start()

    def work(*_):
        for _ in range(2000):
            weight.add_(1)

    train(work)
    os._exit(0)


def caching_workers():
    class Cached(Images):
        cache = {}  # noqa: RUF012

        def __getitem__(self, index):
            self.cache[index] = super().__getitem__(index)
            return self.cache[index]

    train(lambda *_: None, Cached())


def rows(count):
    values = torch.rand(count, 4, generator=torch.Generator().manual_seed(0))
    return [{"id": i, "x": x, "labels": x[:1]} for i, x in enumerate(values)]


def large_weights():
    """512 MiB, for which Adam keeps twice as much."""
    return torch.nn.ParameterList(torch.zeros(64 * FLOATS_IN_MIB, device="cuda") for _ in range(8))


def lightning_job(strategy, make_weights=torch.nn.ParameterList):
    import lightning

    from oomcast.lightning import OomcastCallback

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.weights, self.kept = torch.nn.Linear(4, 1), make_weights(), []

        def training_step(self, batch, _):
            self.kept.append(torch.ones(2 * FLOATS_IN_MIB // RANKS))
            time.sleep(STEP_SECONDS)
            loss = (self.layer(batch["x"]) - batch["labels"]).pow(2).mean()
            note(self.global_step, batch["id"].tolist(), loss.item())
            return loss + sum(weight[0] for weight in self.weights)

        def on_train_end(self):
            """Makes room for the copy of the model and the optimizer that ends a training."""
            self.kept.clear()
            ctypes.CDLL(None).malloc_trim(0)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=1e-4)

    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        accelerator="cuda",
        devices=1,
        num_nodes=RANKS,
        strategy=strategy,
        max_epochs=2,
        enable_progress_bar=False,
        enable_checkpointing=False,  # its own save builds the whole file in memory
        callbacks=[OomcastCallback(then="stop")],
    )
    trainer.fit(Model(), DataLoader(rows(RANKS * STEPS), 2, True, pin_memory=True))


def lightning_ddp():
    lightning_job("ddp")


def lightning_fsdp():
    lightning_job("fsdp")


def lightning_large():
    lightning_job("auto", large_weights)


def huggingface_job(make_weights=torch.nn.ParameterList):
    import transformers

    from oomcast.huggingface import add_to

    class Model(torch.nn.Linear):
        def forward(self, id, x, labels):
            self.ids = id.tolist()
            time.sleep(STEP_SECONDS)
            dropped = torch.nn.functional.dropout(x, 0.1)
            loss = (super().forward(dropped) - labels).pow(2).mean()
            return {"loss": loss + sum(weight[0] for weight in self.weights)}

    class Plots(transformers.TrainerCallback):
        kept = []  # noqa: RUF012

        def on_step_end(self, args, state, control, model, **kwargs):
            self.kept.append(torch.ones(2 * FLOATS_IN_MIB // RANKS))
            note(state.global_step, model.ids, model.weight.tolist())

    transformers.set_seed(0)
    settings = transformers.TrainingArguments(
        "out",
        per_device_train_batch_size=2,
        num_train_epochs=2,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    model = Model(4, 1)
    model.weights = make_weights()
    trainer = transformers.Trainer(
        model, settings, train_dataset=rows(RANKS * STEPS), callbacks=[Plots()]
    )
    add_to(trainer, then="stop")
    trainer.train()


def huggingface_ddp():
    huggingface_job()


def huggingface_large():
    huggingface_job(large_weights)


if __name__ == "__main__":
    if "RANK" in os.environ:
        os.environ["LOCAL_RANK"] = "0"  # both ranks use the first GPU
    globals()[sys.argv[1]]()
    if torch.distributed.is_initialized():
        assert torch.distributed.get_backend() == "nccl"
        torch.distributed.destroy_process_group()
