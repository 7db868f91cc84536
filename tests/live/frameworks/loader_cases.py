"""Real loaders whose workers are replaced, beside PyTorch's own. Usage: loader_cases.py CASE...

The status of `oomcast run` is replaced by one that asks for new workers at random batches, so no
memory need run out.
"""

import gc
import itertools
import multiprocessing
import os
import random
import sys
import time
import types
import warnings

import numpy
import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, get_worker_info

import oomcast.data
from oomcast import _iterator

STATUS = types.SimpleNamespace(workers_outdated_at=0.0)
REPORTS = []


class Rows(torch.utils.data.Dataset):
    """Each sample has a number from every kind of random generator, and last its worker's PID."""

    def __init__(self, count):
        self.count = count
        self.transforms = [types.SimpleNamespace(generator=numpy.random.default_rng(1))]

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        held = self.transforms[0].generator.random()
        numbers = [random.random(), numpy.random.random(), torch.rand(()).item(), held]
        return [index, *numbers, os.getpid()]


class Stream(IterableDataset):
    """Its shards are uneven, their order follows from the seed, and it rewinds at their end."""

    def __init__(self, count):
        self.count, self.position = count, 0

    def __iter__(self):
        worker = get_worker_info()
        shard = list(range(worker.id, self.count // (1 + 2 * worker.id), worker.num_workers))
        random.Random(worker.seed).shuffle(shard)
        while self.position < len(shard):
            self.position += 1
            yield [shard[self.position - 1], random.random(), os.getpid()]
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


class NoisySampler:
    """It draws from the training's own generator at every index."""

    def __iter__(self):
        return (int(torch.randint(50, ())) for _ in range(50))

    def __len__(self):
        return 50


def as_it_is(batch):
    return batch


def seed_alike(worker):
    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(worker)


def start_late(worker):
    time.sleep(0.3 * worker)


def ask():
    STATUS.workers_outdated_at = time.monotonic()


def samples_of(loader, asks_at, epochs=2, batches=None):
    """Returns what a training would see, and the PIDs of the workers."""
    torch.manual_seed(0)
    seen, pids, steps = [], set(), itertools.count()
    for epoch in range(epochs):
        getattr(loader.sampler, "set_epoch", int)(epoch)
        for batch in itertools.islice(loader, batches):
            rows = batch if isinstance(batch[0], list) else [batch]
            seen.append([epoch, torch.rand(()).item(), [row[:-1] for row in rows]])
            pids.update(row[-1] for row in rows)
            if next(steps) in asks_at:
                ask()
            assert len(multiprocessing.active_children()) <= loader.num_workers
    return seen, pids


def compare(dataset, asks_at, epochs=2, batches=None, **settings):
    """Returns how many more workers oomcast's loader has had."""
    settings = {"collate_fn": as_it_is, "multiprocessing_context": "fork"} | settings
    theirs, their_pids = samples_of(DataLoader(dataset, **settings), (), epochs, batches)
    loader = oomcast.data.DataLoader(dataset, **settings)
    ours, our_pids = samples_of(loader, asks_at, epochs, batches)
    assert ours == theirs and ours, (settings, asks_at)
    del loader
    assert not multiprocessing.active_children()
    assert REPORTS.count("told") == REPORTS.count("done") + REPORTS.count("failed")
    return len(our_pids) - len(their_pids)


def any_settings_give_the_same_batches():
    chance, replaced = random.Random(1), 0
    for _ in range(14):
        dataset = chance.choice([Rows, Rows, Stream])(chance.randint(30, 70))
        settings = {
            "num_workers": chance.randint(1, 3),
            "batch_size": chance.choice([None, 2, 3]),
            "prefetch_factor": chance.randint(1, 3),
            "persistent_workers": chance.random() < 0.5,
            "worker_init_fn": chance.choice([None, seed_alike]),
        }
        settings["drop_last"] = settings["batch_size"] is not None and chance.random() < 0.5
        if isinstance(dataset, Rows):
            settings |= chance.choice(
                [{"shuffle": True}, {"sampler": DistributedSampler(dataset, 2, 1)}]
            )
        replaced += compare(dataset, set(chance.sample(range(30), 4)), **settings)
    assert replaced > 20


def a_request_at_any_batch_of_a_stream():
    for persistent, step in itertools.product([False, True], range(0, 14, 2)):
        settings = {"num_workers": 2, "batch_size": 4, "prefetch_factor": 1}
        compare(Stream(60), {step, step + 3}, persistent_workers=persistent, **settings)


def a_request_while_an_idle_worker_starts():
    settings = {"num_workers": 2, "batch_size": 4, "prefetch_factor": 1}
    compare(Stream(60), {6, 9}, persistent_workers=True, worker_init_fn=start_late, **settings)


def a_sampler_is_read_at_the_same_moments():
    assert compare(Rows(50), {3, 30}, sampler=NoisySampler(), num_workers=2) == 4


def epochs_that_are_given_up():
    for persistent in (False, True):
        settings = {"num_workers": 2, "persistent_workers": persistent}
        theirs, _ = samples_of(
            DataLoader(Rows(50), collate_fn=as_it_is, **settings, **FORK), (), 3, 3
        )
        loader = oomcast.data.DataLoader(Rows(50), collate_fn=as_it_is, **settings, **FORK)
        ours, pids = samples_of(loader, {1}, 3, 3)
        assert [rows[0][0] for *_, rows in ours] == [rows[0][0] for *_, rows in theirs]
        assert len(pids) == (4 if persistent else 6)
        assert REPORTS.count("told") == REPORTS.count("done")


def spawned_workers():
    assert compare(Rows(9), {1}, 1, num_workers=1, multiprocessing_context="spawn") == 1


def workers_of_a_fork_server():
    multiprocessing.set_forkserver_preload(["torch", "oomcast.data"])
    assert compare(Stream(12), {1}, 1, num_workers=1, multiprocessing_context="forkserver") == 1


def an_idle_loaders_workers_go_too():
    settings = {"num_workers": 1, "persistent_workers": True, "collate_fn": as_it_is, **FORK}
    training, validation = (oomcast.data.DataLoader(Rows(9), **settings) for _ in range(2))
    (first_pid,) = {rows[0][-1] for rows in training}
    for _ in validation:
        ask()
    assert first_pid not in [child.pid for child in multiprocessing.active_children()]
    assert [rows[0][0] for rows in training] == list(range(9)) and len(training) == 9


def an_error_in_a_sample_comes_in_its_place():
    class Broken(Rows):
        def __getitem__(self, index):
            return 1 // (index - 4) * 0 + index

    batches, seen = iter(oomcast.data.DataLoader(Broken(12), num_workers=2, **FORK)), []
    for _ in range(12):
        ask()
        try:
            seen.append(int(next(batches)))
        except ZeroDivisionError:
            seen.append(None)
    assert seen == [0, 1, 2, 3, None, *range(5, 12)] and next(batches, None) is None


def workers_whose_state_fails_are_kept():
    class Failing(Stream):
        def state_dict(self):
            raise NotImplementedError

    assert compare(Failing(30), {2, 9}, 1, num_workers=2) == 0
    assert REPORTS.count("failed") == 1


def a_stream_without_a_state_is_left_alone():
    class Plain(IterableDataset):
        def __iter__(self):
            return ([index, os.getpid()] for index in range(20))

    assert compare(Plain(), {2}, num_workers=2) == 0


def accelerate_keeps_the_loader():
    loader = oomcast.data.DataLoader(Rows(40), num_workers=2, collate_fn=as_it_is, **FORK)
    import accelerate

    plain = DataLoader(loader.dataset, num_workers=2, collate_fn=as_it_is, **FORK)
    accelerator = accelerate.Accelerator(cpu=True)
    for given, workers in ((loader, 4), (plain, 2)):
        prepared = accelerator.skip_first_batches(accelerator.prepare(given), 5)
        seen, pids = samples_of(prepared, {3}, epochs=1)
        assert [rows[0][0] for *_, rows in seen] == list(range(5, 40)) and len(pids) == workers


def lightning_keeps_the_loader():
    import lightning

    class Model(lightning.LightningModule):
        layer, seen = None, []

        def training_step(self, batch, index):
            self.seen.append(batch[0])
            if index == 3:
                ask()

        def configure_optimizers(self):
            return None

    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    loader = oomcast.data.DataLoader(Rows(40), num_workers=2, collate_fn=as_it_is, **FORK)
    sampler = DistributedSampler(loader.dataset, 2, 1, shuffle=False)
    trainer.fit(Model(), lightning.pytorch.utilities.data._update_dataloader(loader, sampler))
    assert [row[0] for row in Model.seen] == list(range(1, 40, 2))
    assert len({row[-1] for row in Model.seen}) == 4


def the_trainers_own_loader():
    import transformers

    from oomcast.huggingface import add_to

    class Model(torch.nn.Linear):
        def forward(self, rows):
            seen.append(rows[0].tolist())
            if len(seen) == 3:
                ask()
            return {"loss": self.weight.sum()}

    for replace_workers, workers in ((True, 4), (None, 2)):
        seen = []
        settings = transformers.TrainingArguments(
            "out",
            use_cpu=True,
            per_device_train_batch_size=1,
            num_train_epochs=1,
            dataloader_num_workers=2,
            remove_unused_columns=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            Model(1, 1), settings, lambda rows: {"rows": torch.tensor(rows).double()}, Rows(30)
        )
        add_to(trainer, replace_workers=replace_workers)
        trainer.train()
        assert sorted(row[0] for row in seen) == list(range(30))
        assert len({row[-1] for row in seen}) == workers


FORK = {"multiprocessing_context": "fork"}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    assert type(iter(oomcast.data.DataLoader([0], num_workers=1, **FORK))).__module__.startswith(
        "torch."
    ), "without oomcast around it, it is PyTorch's loader"
    gc.disable()  # a loader's workers must end with it all the same
    oomcast.data.is_under_run = lambda: True
    _iterator.status = lambda: STATUS
    _iterator.report = lambda kind, state, **_: REPORTS.append(state)
    _iterator._SECONDS_BETWEEN_LOOKS = 0
    for case in sys.argv[1:]:
        REPORTS.clear()
        globals()[case]()
        gc.collect()
        print("passed", case, flush=True)
