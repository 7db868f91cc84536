"""Real trainers that stop and resume. Usage: stopping_cases.py CASE...

The status of `oomcast run` is replaced by one that asks for a save or a stop at chosen steps, and
each start of the job is a call in one process.
"""

import itertools
import os
import sys
from pathlib import Path

import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint

import oomcast
import oomcast.huggingface
from oomcast import _rescue, _resume
from oomcast.lightning import OomcastCallback

ROWS = [{"x": torch.tensor([float(index)])} for index in range(5)]
UNBROKEN = [0, 1, 2, 3, 4] * 2
seen, validated = [], []  # by every start


class KilledError(Exception):
    pass


class Job:
    """Steps are counted over all starts."""

    def __init__(self, stop_at=99, save_at=99, die_at=99):
        self.stop_at, self.save_at, self.die_at = stop_at, save_at, die_at
        _resume._trainings = itertools.count()
        _rescue.status = self.status

    def status(self):
        asks, stops = int(len(seen) >= self.save_at), len(seen) >= self.stop_at
        return oomcast.Status("kill", True, 9, 9, 9, 2**40, 0, 2**40, "cow", asks, 2**40, stops)

    def note(self, x):
        if len(seen) >= self.die_at:
            raise KilledError
        seen.append(int(x))

    def run(self, train, **settings):
        """Returns the exit status."""
        try:
            train(self, **settings)
        except SystemExit as stop:
            return stop.code
        except KilledError:
            return 137
        return 0


def fit(job, own_saves=0):
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch, _):
            job.note(batch["x"])
            return self.layer(batch["x"]).sum()

        def cpu(self):
            assert not isinstance(sys.exc_info()[1], SystemExit), (
                "a job that stops has no room for a copy of its model"
            )
            return super().cpu()

        def validation_step(self, batch, _):
            validated.append(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    own = [ModelCheckpoint("own", every_n_train_steps=own_saves)] if own_saves else []
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=bool(own),
        enable_model_summary=False,
        num_sanity_val_steps=0,
        callbacks=[OomcastCallback(every_n_steps=1, then="stop"), *own],
    )
    loader = torch.utils.data.DataLoader(ROWS, num_workers=1, persistent_workers=True)
    trainer.fit(Model(), loader, torch.utils.data.DataLoader(ROWS[:2]))


def train(job, own_saves=0, added_late=False):
    class Model(torch.nn.Linear):
        def forward(self, x):
            job.note(x)
            return {"loss": super().forward(x).sum()}

    class InOrder(transformers.Trainer):
        def _get_train_sampler(self, *_):
            return torch.utils.data.SequentialSampler(ROWS)

    settings = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        per_device_train_batch_size=1,
        num_train_epochs=2,
        save_strategy="steps" if own_saves else "no",
        save_steps=own_saves or 1,
        report_to=[],
        disable_tqdm=True,
    )
    callback = oomcast.huggingface.OomcastCallback(every_n_steps=1, then="stop")
    trainer = InOrder(
        Model(1, 1), settings, train_dataset=ROWS, callbacks=[] if added_late else [callback]
    )
    if added_late:
        trainer.add_callback(callback)
    trainer.train()


def raises(kind, words, action):
    try:
        action()
    except kind as error:
        return words in str(error)
    return False


def a_stop_at_any_step_loses_nothing(framework):
    for step in (1, 4, 5, 6, 9):
        seen.clear()
        assert Job(stop_at=step).run(framework) == 75 and len(seen) < 10
        assert Job().run(framework) == 0
        assert seen == UNBROKEN, (step, seen)
    assert framework is train or len(validated) == 5 * 2 * 2


def a_stop_at_the_last_step_is_not_made(framework):
    assert Job(stop_at=10).run(framework) == 0 and seen == UNBROKEN


def a_finished_training_is_not_resumed(framework):
    assert [Job(stop_at=2).run(framework), Job().run(framework), Job().run(framework)] == [75, 0, 0]
    assert seen == 2 * UNBROKEN and not list(Path().rglob("*.resume"))


def another_command_line_is_not_resumed(framework):
    assert Job(stop_at=2).run(framework) == 75
    sys.argv.append("--rate=0.2")
    assert Job().run(framework) == 0 and seen == [0, 1, *UNBROKEN]
    sys.argv.pop()


def a_newer_checkpoint_of_the_trainers_is_taken(framework):
    assert Job(save_at=1, die_at=4).run(framework, own_saves=3) == 137
    assert Job().run(framework, own_saves=3) == 0
    assert seen == [0, 1, 2, 3, *UNBROKEN[3:]]


def one_that_is_not_whole_is_not(framework):
    assert Job(save_at=1, die_at=4).run(framework, own_saves=3) == 137
    for file in Path().glob("own/*.ckpt"):
        file.write_bytes(file.read_bytes()[:1000])
    for folder in Path().glob("out/checkpoint-3"):
        folder.rename("moved")
    assert Job().run(framework) == 0
    assert seen == [0, 1, 2, 3, *UNBROKEN[1:]]


def a_run_that_can_save_nothing_new_fails(framework):
    assert Job(stop_at=2).run(framework) == 75
    job = Job()
    full = oomcast.Status("kill", True, 9, 9, 9, 2**40, 0, 1, "cow", 1, 1, True)
    _rescue.status = lambda: full
    assert job.run(framework).startswith("oomcast: no progress")


def mistakes_are_named_before_training(framework):
    make = OomcastCallback if framework is fit else oomcast.huggingface.OomcastCallback
    assert raises(ValueError, """or "stop", not 'exit'""", lambda: make(then="exit"))
    assert raises(ValueError, "every_n_steps", lambda: make(every_n_steps="10"))
    assert raises(ValueError, "add_to(", lambda: train(Job(), added_late=True))
    Path("out/oomcast.resume" if framework is train else "oomcast.ckpt.resume").write_text("{")
    assert raises(ValueError, "is damaged; remove it", lambda: framework(Job()))
    assert not seen


if __name__ == "__main__":
    top = Path.cwd()
    for case, framework in itertools.product(sys.argv[1:], (fit, train)):
        (top / case / framework.__name__).mkdir(parents=True)
        os.chdir(top / case / framework.__name__)
        seen.clear()
        validated.clear()
        globals()[case](framework)
        print("passed", case, flush=True)
