"""Replays a real run stretched to days, with noise. The results are simulated, not measured."""

import subprocess
import tempfile
from pathlib import Path

from harness import DERIVE
from score import score_recording

FACTOR = 6000  # 40 seconds become 2.8 days
INTERVAL_SECONDS = 300


def score_stretched(recording, run):
    slow = run | {"began": run["began"] * FACTOR, "ended": run["ended"] * FACTOR}
    with tempfile.TemporaryDirectory() as folder:
        stretched = Path(folder, "simulated.oomcast")
        command = [DERIVE, "stretch", recording, stretched, FACTOR, INTERVAL_SECONDS]
        subprocess.run(list(map(str, command)), check=True)
        (score,) = score_recording(stretched, [slow], FACTOR)
    return score
