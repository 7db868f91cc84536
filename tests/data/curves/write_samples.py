"""Writes the samples in this folder with the real libraries, without a network.

Usage: write_samples.py wandb|tensorboard, in a Python that has wandb, or tensorboard and
tensorboardX. Beside a .wandb file goes a CSV of the RSS in it, as W&B's own reader finds it.
"""

import os
import shutil
import struct
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CURVE = [(1738367970, 1000), (1738368000, 1500.5), (1738368030, 2000)]  # Unix time and MiB


def write_wandb(folder):
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record
    from wandb.sdk.internal.datastore import DataStore

    settings = {"host": "node", "username": "user", "console": "off", "disable_git": True}
    if wandb.__version__ < "0.18":
        settings |= {"_disable_meta": True, "_stats_sample_rate_seconds": 0.5}
        settings |= {"_stats_samples_to_average": 1}
    else:
        settings |= {"x_disable_meta": True, "x_stats_sampling_interval": 0.5}
        settings |= {"x_stats_coreweave_metadata_base_url": "http://127.0.0.1:9"}
    run = wandb.init(mode="offline", dir=folder, project="sample", settings=settings)
    kept = []
    for step, (_, mib) in enumerate(CURVE):
        kept.append(b"x" * (50 << 20))
        # The long text makes a record that spans blocks.
        text = "word " * (7000 if step == 1 else 1)
        run.log({"loss": float("nan"), "host": {"rss_mib": mib}, "text": text})
        time.sleep(1)
    del run.summary["text"]
    run.finish()

    sample = HERE / f"wandb-{wandb.__version__}.wandb"
    shutil.copy(next(Path(folder).glob("wandb/offline-run-*/*.wandb")), sample)
    store, lines = DataStore(), ["timestamp,rss_mib\n"]
    store.open_for_scan(str(sample))
    while data := store.scan_data():
        stats = Record.FromString(data).stats
        when = f"{stats.timestamp.seconds}.{stats.timestamp.nanos:09}"
        lines += [f"{when},{i.value_json}\n" for i in stats.item if i.key == "proc.memory.rssMB"]
    sample.with_suffix(".csv").write_text("".join(lines))


def write_tensorboard(folder):
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb
    from tensorboardX import SummaryWriter
    from tensorboardX.proto.summary_pb2 import Summary

    with SummaryWriter(folder) as writer:
        for step, (when, mib) in enumerate(CURVE):
            writer.add_scalar("loss", 1 / (step + 1), step, when)
            writer.add_scalar("simple/rss_mib", mib, step, when)
            writer.add_scalar("gpu/memory_mib", 7, step, when)
            writer.add_text("remark", "RAM: 9 GB", step, when)
            listed, packed = scalar_pb("listed/rss_mib", mib), scalar_pb("packed/rss_mib", mib)
            # TensorFlow 2 puts the number into tensor_content.
            del packed.value[0].tensor.float_val[:]
            packed.value[0].tensor.tensor_content = struct.pack("<f", mib)
            for summary in (listed, packed):
                same = Summary.FromString(summary.SerializeToString())
                writer.file_writer.add_summary(same, step, when)
    shutil.copy(next(Path(folder).iterdir()), HERE / "events.out.tfevents.1738367970.node")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"wandb": write_wandb, "tensorboard": write_tensorboard}[sys.argv[1]](scratch)
