"""Jobs that leak, with oomcast's callbacks. Usage: saving_jobs.py JOB [OPTION...]

The last rank leaks: in training, or with `evaluation` only there. `resume` prints the step that
the job resumes at, and exits.
"""

import os
import sys
import time

import torch

OPTIONS = set(sys.argv[2:])
RANKS = int(os.environ.get("WORLD_SIZE", 1))
LEAKS = int(os.environ.get("RANK", 0)) == RANKS - 1
ROWS = [{"x": torch.ones(4), "labels": torch.ones(1)}] * 4000
TRAINED_STEPS = 7  # before the evaluation
KEPT = []


class Layers:
    def add_layers(self):
        self.layer = torch.nn.Linear(4, 1)
        size = 200 << 18 if "large" in OPTIONS else 1
        self.frozen = torch.nn.Parameter(torch.ones(size), requires_grad=False)

    def loss_of(self, x, step):
        if "resume" in OPTIONS:
            print("resumed at", step, flush=True)
            os._exit(0)
        if self.training != ("evaluation" in OPTIONS):
            time.sleep(0.05)
            if LEAKS:
                KEPT.append(torch.ones(2 << 18))
        return self.layer(x).sum()


def leave_room():
    """Fills the limit but for ROOM_MIB, so that a job's life does not depend on its imports."""
    import oomcast

    if LEAKS and "resume" not in OPTIONS and oomcast.status():
        time.sleep(0.3)
        spare = oomcast.status().room_bytes - (int(os.environ["ROOM_MIB"]) << 20)
        KEPT.append(b"1" * max(spare, 0))


def lightning_job():
    import lightning

    from oomcast.lightning import OomcastCallback

    class Model(Layers, lightning.LightningModule):
        def on_fit_start(self):
            leave_room()

        def training_step(self, batch, _):
            return self.loss_of(batch["x"], self.global_step)

        def validation_step(self, batch, _):
            if "resume" not in OPTIONS:
                self.loss_of(batch["x"], self.global_step)

        def configure_optimizers(self):
            return torch.optim.SGD(self.layer.parameters(), lr=0)

    class Buffered(lightning.pytorch.plugins.TorchCheckpointIO):
        """A plugin of the job's own, which builds the file in memory as Lightning's does."""

    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=RANKS,
        strategy="ddp" if RANKS > 1 else "auto",
        max_epochs=2,
        limit_train_batches=TRAINED_STEPS if "evaluation" in OPTIONS else None,
        num_sanity_val_steps=0,
        logger=lightning.pytorch.loggers.CSVLogger("logs", flush_logs_every_n_steps=10),
        enable_progress_bar=False,
        enable_checkpointing=False,
        plugins=[Buffered()] if "plugin" in OPTIONS else [],
        callbacks=[OomcastCallback()],
    )
    model, loader = Model(), torch.utils.data.DataLoader(ROWS)
    model.add_layers()
    trainer.fit(model, loader, loader, ckpt_path="oomcast.ckpt" if "resume" in OPTIONS else None)


def huggingface_job():
    import transformers

    import oomcast.huggingface

    class Model(Layers, torch.nn.Module):
        def forward(self, x, labels):
            return {"loss": self.loss_of(x, trainer.state.global_step)}

    settings = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        ddp_backend="gloo" if RANKS > 1 else None,
        per_device_train_batch_size=1,
        per_device_eval_batch_size=1,
        save_strategy="best",
        metric_for_best_model="loss",
        eval_strategy="steps",
        eval_steps=TRAINED_STEPS if "evaluation" in OPTIONS else 1,
        logging_steps=20,
        learning_rate=0,
        report_to=[],
        disable_tqdm=True,
    )
    model = Model()
    model.add_layers()
    evaluated = ROWS if "evaluation" in OPTIONS else ROWS[:RANKS]
    trainer = transformers.Trainer(model, settings, train_dataset=ROWS, eval_dataset=evaluated)
    if "evaluation" in OPTIONS:
        trainer.add_callback(oomcast.huggingface.OomcastCallback())
    else:
        oomcast.huggingface.add_to(trainer)
    leave_room()
    trainer.train(resume_from_checkpoint="resume" in OPTIONS)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
