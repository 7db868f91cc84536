"""Jobs that need a rescue to finish. Usage: leaking_jobs.py JOB STEPS SECONDS_A_STEP KIB_A_STEP

Each rank appends what it has trained on to seen-RANK.txt, a line for each step. In all, the job
grows by about KIB_A_STEP. With PLAIN set in the environment, it is not rescued. With ROOM_MIB, it
first fills its limit but for that much, so that its life does not depend on its imports.
"""

import gc
import os
import random
import sys
import time

import torch
import torch.distributed as dist

import oomcast

STEPS, PACE, KIB = int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
PLAIN = "PLAIN" in os.environ
BATCH = 8
BALLAST = []
if PLAIN:
    from torch.utils.data import DataLoader
else:
    from oomcast.data import DataLoader


def leave_room():
    room = int(os.environ.get("ROOM_MIB", 0)) << 20
    if dist.is_initialized():
        dist.barrier()
    if room and os.environ.get("LOCAL_RANK", "0") == "0":
        time.sleep(0.3)
        BALLAST.append(b"1" * max(oomcast.status().room_bytes - room, 0))
    if dist.is_initialized():
        dist.barrier()


def note(*values):
    with open(f"seen-{os.environ.get('LOCAL_RANK', 0)}.txt", "a") as file:
        print(*values, file=file)


def train_on(dataset, epochs=1, **settings):
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)
    if RANKS > 1:
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-9)
    sampler = torch.utils.data.DistributedSampler(dataset, RANKS, RANK)
    loader = DataLoader(
        dataset, BATCH, sampler=sampler, num_workers=2, multiprocessing_context="fork", **settings
    )
    leave_room()
    began = time.monotonic()
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
            note(batch.tolist())
            time.sleep(PACE)
    print(f"trained for {time.monotonic() - began:.2f} s", flush=True)


class Samples(torch.utils.data.Dataset):
    def __init__(self, epochs=1):
        self.count = STEPS * BATCH * RANKS // epochs

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.load(index)
        return torch.tensor([index, random.random()])


def copied_rows():
    """Reading a row copies its pages. Each rank holds 120 MiB of them."""

    class Table(Samples):
        rows = [{"id": i, "text": f"{i} " + "word " * 60} for i in range(200_000)]  # noqa: RUF012

        def load(self, index):
            count = max(KIB // 8 // BATCH // RANKS, 1)
            for row in random.Random(index).choices(self.rows, k=count):
                len(row["text"])

    train_on(Table())


def cached_samples():
    class Cached(Samples):
        cache = {}  # noqa: RUF012

        def load(self, index):
            self.cache[len(self.cache), index] = b"1" * (KIB * 1024 // BATCH)

    train_on(Cached(epochs=3), epochs=3, persistent_workers=True)


def uncollected_cycles():
    class Cyclic(Samples):
        def load(self, index):
            record = {"image": b"1" * (KIB * 1024 // BATCH)}
            record["self"] = record

    gc.disable()
    train_on(Cyclic())


def rows(count):
    values = torch.rand(count, 4, generator=torch.Generator().manual_seed(0))
    return [{"id": i, "x": x, "labels": x[:1]} for i, x in enumerate(values)]


def lightning_module():
    import lightning

    from oomcast.lightning import OomcastCallback

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.kept = torch.nn.Linear(4, 1), []

        def on_fit_start(self):
            leave_room()

        def training_step(self, batch, _):
            self.kept.append(torch.ones((KIB << 8) // 2))
            time.sleep(PACE)
            return (self.layer(batch["x"]) - batch["labels"]).pow(2).mean()

        def on_train_batch_end(self, outputs, batch, _):
            note(self.global_step, batch["id"].tolist(), self.layer.weight.tolist())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=1e-4)

    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        enable_progress_bar=False,
        callbacks=[] if PLAIN else [OomcastCallback(then="stop")],
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(rows(STEPS * 4 // 3), 2, True))


def trainer_callback():
    import transformers

    from oomcast.huggingface import add_to

    class Model(torch.nn.Linear):
        def forward(self, id, x, labels):
            self.ids = id.tolist()
            time.sleep(PACE)
            dropped = torch.nn.functional.dropout(x, 0.1)
            return {"loss": (super().forward(dropped) - labels).pow(2).mean()}

    class Plots(transformers.TrainerCallback):
        kept = []  # noqa: RUF012

        def on_step_end(self, args, state, control, model, **kwargs):
            self.kept.append(torch.ones(KIB << 8))
            note(state.global_step, model.ids, model.weight.tolist())

    transformers.set_seed(0)
    settings = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        per_device_train_batch_size=2,
        num_train_epochs=3,
        save_steps=STEPS // 4,
        report_to=[],
        disable_tqdm=True,
    )
    data = rows(STEPS * 2 // 3)
    trainer = transformers.Trainer(Model(4, 1), settings, train_dataset=data, callbacks=[Plots()])
    if not PLAIN:
        add_to(trainer, then="stop")
    leave_room()
    trainer.train()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    if dist.is_initialized():
        dist.barrier()
        os._exit(0)  # Gloo's threads can abort a process while Python shuts down
