"""Real trainers whose rescue meets a fault, each of which must train to its end.

Usage: failing_saves.py CASE... The status of `oomcast run` is replaced by one that asks for a save
at each step, so no memory need run out.
"""

import itertools
import os
import sys
from pathlib import Path

import fsspec
import lightning
import torch
import transformers

import oomcast
import oomcast.huggingface
from oomcast import _requests, _rescue
from oomcast.lightning import OomcastCallback

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
ROWS = [{"x": torch.ones(4)}] * 3 * RANKS
requests = itertools.count(1)


def alarmed():
    return oomcast.Status("kill", True, 99, 99, 99, 2**40, 0, 2**40, "cow", next(requests), 2**40)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, x):
        return {"loss": self.layer(x).sum()}

    def training_step(self, batch, _):
        return self(batch["x"])

    def validation_step(self, batch, _):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(model=None, path=None, callbacks=(), validated=None, **settings):
    trainer = lightning.Trainer(
        **{"strategy": "ddp" if RANKS > 1 else "auto", "max_epochs": 1} | settings,
        accelerator="cpu",
        devices=RANKS,
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        callbacks=[OomcastCallback(path, every_n_steps=1), *callbacks],
    )
    trainer.fit(model or Model(), torch.utils.data.DataLoader(ROWS), validated)
    assert trainer.global_step >= 3


def train(model):
    settings = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        max_steps=3,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        ddp_backend="gloo" if RANKS > 1 else None,
    )
    trainer = transformers.Trainer(model, settings, train_dataset=ROWS)
    oomcast.huggingface.add_to(trainer, every_n_steps=1)
    return trainer


def step_in(file):
    return torch.load(file)["global_step"]


def a_failed_write_leaves_the_last_file():
    class Unpicklable(Model):
        def on_save_checkpoint(self, checkpoint):
            checkpoint["extra"] = (lambda: 0) if self.global_step > 1 else 0

    fit(Unpicklable())
    assert step_in("oomcast.ckpt") == 1 and os.listdir() == ["oomcast.ckpt"]


def a_failed_write_leaves_the_last_folder():
    class InPlace(lightning.pytorch.strategies.SingleDeviceStrategy):
        """Writes a folder as sharded FSDP does, which needs a GPU."""

        def save_checkpoint(self, checkpoint, filepath, storage_options=None):
            Path(filepath).mkdir(exist_ok=True)
            Path(filepath, "0.distcp").write_text(str(checkpoint["global_step"]))
            if checkpoint["global_step"] == 3:
                raise OSError("No space left on device")
            torch.save(checkpoint, Path(filepath, "meta.pt"))

    fit(strategy=InPlace())
    assert Path("oomcast.ckpt/0.distcp").read_text() == "2" and os.listdir() == ["oomcast.ckpt"]


def a_failed_write_leaves_the_trainers_last_checkpoint():
    trainer = train(Model())
    save_model = trainer.save_model

    def fill_the_disk(*args, **kwargs):
        save_model(*args, **kwargs)
        if trainer.state.global_step == 3 and RANK == 0:
            raise OSError("No space left on device")

    trainer.save_model = fill_the_disk
    assert trainer.train().global_step == 3
    assert RANK > 0 or os.listdir("out") == ["checkpoint-2"]


def a_save_that_cannot_fit_on_one_node_is_not_begun_on_any():
    room = 2**20 if RANK == RANKS - 1 else 2**40
    _rescue.status = lambda: oomcast.Status(
        "kill", True, 99, 99, 99, 2**40, 0, room, "cow", 1, room
    )
    refusals = []
    _requests.report = lambda kind, state, step, detail: refusals.append(detail)
    fit()
    assert os.listdir() == [] and refusals == ["it needed about 16 MiB, and 1 MiB were left"]


def nothing_but_a_checkpoint_is_replaced():
    Path("runs").mkdir()
    Path("runs/notes").write_text("mine")
    for name in ("latest", "meta.pt", "trainer_state.json"):
        Path("runs", name).touch()
    fit(path="runs")
    fit(path="runs/notes")
    assert step_in("runs/oomcast.ckpt") == 3 and Path("runs/notes").read_text() == "mine"


def a_url_is_written_to():
    fit(path="memory://bucket/rescue.ckpt")
    assert fsspec.filesystem("memory").ls("/bucket", detail=False) == ["/bucket/rescue.ckpt"]
    with fsspec.open("memory://bucket/rescue.ckpt") as file:
        assert step_in(file) == 3


def averaged_weights_are_not_taken_for_the_trained_ones():
    model, averaging = Model(), lightning.pytorch.callbacks.WeightAveraging()
    trained = []

    class Asks(lightning.Callback):
        def on_train_batch_end(self, *_):
            trained.append(model.layer.weight.detach().clone())

        def on_validation_start(self, *_):
            _rescue.status = alarmed

    quiet = oomcast.Status("fits", False, None, None, None, 2**40, 0, 2**40, "none", 0, 2**40)
    _rescue.status = lambda: quiet
    fit(model, callbacks=[averaging, Asks()], validated=torch.utils.data.DataLoader(ROWS))
    assert torch.equal(
        torch.load("oomcast.ckpt")["current_model_state"]["layer.weight"], trained[-1]
    )


def ranks_with_unequal_validation_do_not_hang():
    rows = torch.utils.data.DataLoader(ROWS[: 1 + 3 * RANK])
    fit(validated=rows, use_distributed_sampler=False, max_epochs=2)


def a_fault_in_oomcast_ends_no_training():
    _rescue.status = lambda: 1 / 0
    fit()
    assert train(Model()).train().global_step == 3


def a_group_without_a_cpu_backend_ends_no_training():
    _rescue.status = oomcast.status
    torch.distributed.init_process_group(
        "cuda:gloo", "file://" + os.path.abspath("store"), rank=0, world_size=1
    )
    fit()
    torch.distributed.destroy_process_group()


def ranks_agree_on_the_trainers_device():
    from oomcast._agreement import Ranks

    class ReducedError(Exception):
        pass

    def note_device(tensor, op):
        raise ReducedError(tensor.device.type)

    real, torch.distributed.all_reduce = torch.distributed.all_reduce, note_device
    try:
        Ranks(torch.device("meta"), 2, True, True).maximum([1])
    except ReducedError as reduced:
        device = str(reduced)
    torch.distributed.all_reduce = real
    assert device == "meta"


if __name__ == "__main__":
    top = Path.cwd()
    for case in sys.argv[1:]:
        (top / case).mkdir(exist_ok=True)
        os.chdir(top / case)
        _rescue.status = alarmed
        globals()[case]()
        os.write(1, f"passed {case}\n".encode())  # print writes in pieces, and ranks mix those
