"""What an earlier release stored must open whole. The samples are never regenerated."""

import json

import pytest

from harness import MIB, ROOT, oomcast, replay

FORMATS = ROOT / "tests" / "data" / "formats"
V1 = FORMATS / "v1"


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4"])
def test_a_recording_gives_the_readings_and_history_that_it_did(version):
    """All samples are of one job, whose kill report version 1 stored."""
    recording = FORMATS / version / "recording.oomcast"
    (stored,) = (json.loads(file.read_text()) for file in (V1 / "kills").iterdir())
    (replayed,) = replay(recording, "--kills")

    for key in ("schema", "id", "time", "kind", "cgroup", "limit_bytes", "trigger_pid"):
        assert replayed[key] == stored[key]
    assert stored["victim"].items() <= replayed["victim"].items()
    assert replayed["victim"]["uid"] == (65534 if version == "v4" else None)
    # The first 20 or more moments come from the history at the head of the recording.
    assert len(replay(recording, "--json")) < len(stored["history"]) - 15
    for key in ("seconds_before_kill", "used_bytes", "capacity_bytes"):
        assert [m[key] for m in replayed["history"]] == [m[key] for m in stored["history"]]


@pytest.mark.parametrize(("version", "uid"), [("jobs-v1", None), ("jobs-v2", 65534)])
def test_a_list_of_jobs(version, uid):
    jobs = json.loads(oomcast("jobs", "--state-dir", FORMATS / version, "--json").stdout)
    assert [job["uid"] for job in jobs] == [uid] * 5
    assert (
        jobs[2].items()
        >= {
            "workload": "leaky_job.py",
            "hpc_job": "4711",
            "user": "nobody",
            "account": "vision",
            "peak_bytes": 900 * MIB,
            "limit_bytes": 900 * MIB,
            "verdict": "killed",
            "killer": "kernel",
            "cause": "cow",
        }.items()
    )
    assert round(jobs[2]["ask_for_bytes"] / MIB) == 1434
