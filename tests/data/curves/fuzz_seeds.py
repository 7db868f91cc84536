"""Writes the samples' records into a fuzzing corpus, as tests/fuzz.cpp takes them.

Usage: fuzz_seeds.py FOLDER
"""

import struct
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
WANDB_ENTRY, EVENT_ENTRY, SEPARATOR = b"\x12", b"\x13", b"\xff"
BLOCK = 32768


def wandb_records(data):
    at = 7
    while at + 7 <= len(data):
        size, kind = struct.unpack_from("<HB", data, at + 4)
        if kind == 1:
            yield data[at + 7 : at + 7 + size]
        at += 7 + size
        if -at % BLOCK < 7:
            at += -at % BLOCK


def event_records(data):
    while data:
        (size,) = struct.unpack_from("<Q", data)
        yield data[12 : 12 + size]
        data = data[16 + size :]


for pattern, entry, records in (
    ("*.wandb", WANDB_ENTRY, wandb_records),
    ("events.*", EVENT_ENTRY, event_records),
):
    for sample in HERE.glob(pattern):
        seed = entry + SEPARATOR.join(records(sample.read_bytes()))
        Path(sys.argv[1], f"records-{sample.name}").write_bytes(seed)
