"""Real Lightning and Hugging Face jobs save at the alarm, are killed, and resume."""

import json
import re
from pathlib import Path

import pytest
from trainers import PYTHON, TWO_RANKS

from harness import MIB, OOMCAST, unwrapped

pytest_plugins = ["trainers"]
pytestmark = pytest.mark.host_only
JOBS = Path(__file__).with_name("saving_jobs.py")
FAULTS = Path(__file__).with_name("failing_saves.py")


@pytest.fixture
def killed(output_of, tmp_path):
    """Runs a job until it is killed. Returns the summary's line on saving, and its rescues."""

    def run(*job, room_mib=400):
        flags = ["--source=procfs", "--interval=100ms", "--summary=summary.json"]
        output = output_of(OOMCAST, "run", *flags, "--", *job, room_mib=room_mib)
        (tmp_path / "output").write_text(output)
        assert "killed; the command" in output
        rescues = json.loads((tmp_path / "summary.json").read_text())["run"]["rescues"]
        return re.search(r"\n  Saved +(.*)", unwrapped(output))[1], rescues

    return run


@pytest.mark.parametrize("job", ["lightning_job", "huggingface_job"])
@pytest.mark.parametrize("phase", ["training", "evaluation"])
def test_two_ranks_save_are_killed_and_resume(killed, output_of, tmp_path, job, phase):
    line, rescues = killed(*TWO_RANKS, JOBS, job, phase)
    last = [rescue for rescue in rescues if rescue["done"]][-1]
    assert line.startswith(f"{last['path']}, at step {last['step']}, after")
    assert last["step"] == 7 if phase == "evaluation" else last["step"] > 50
    if phase == "training":
        files = [tmp_path / "output", *tmp_path.glob("logs/**/metrics.csv")]
        logged = "".join(file.read_text() for file in files)
        assert "oomcast/headroom_gib" in logged and "oomcast/seconds_to_kill" in logged
    # Transformers cannot load an optimizer's state into several processes on CPUs.
    assert f"resumed at {last['step']}\n" in output_of(PYTHON, JOBS, job, phase, "resume")


def test_a_checkpoint_larger_than_the_room_that_is_left(killed, tmp_path):
    _, rescues = killed(PYTHON, JOBS, "lightning_job", "large", room_mib=300)
    assert rescues[0]["done"] and (tmp_path / "oomcast.ckpt").stat().st_size > 200 * MIB
    assert (
        json.loads((tmp_path / "summary.json").read_text())["run"]["diagnosis"]["cause"]
        == "main_growth"
    )


def test_a_save_that_needs_a_copy_is_made_while_that_fits_and_not_after(killed):
    """The alarm of this job would come only after the copy has stopped fitting."""
    _, rescues = killed(PYTHON, JOBS, "lightning_job", "large", "plugin", room_mib=500)
    assert rescues[0]["done"] and "begun" not in [rescue["state"] for rescue in rescues]
    assert sum(rescue["done"] for rescue in rescues) <= 5  # two last chances and three requests


@pytest.mark.parametrize("ranks", [1, 2])
def test_no_fault_ends_a_training_or_harms_a_checkpoint(output_of, ranks):
    cases = re.findall(r"\n\n\ndef (\w+)\(\):", FAULTS.read_text())[1:]
    for_two = [
        case for case in cases if re.search("last_file|trainers_last|unequal|cannot_fit", case)
    ]
    chosen = cases if ranks == 1 else for_two
    output = output_of(*([PYTHON] if ranks == 1 else TWO_RANKS), FAULTS, *chosen)
    assert len(chosen) >= 3
    assert [output.count(f"passed {case}") for case in chosen] == [ranks] * len(chosen)
