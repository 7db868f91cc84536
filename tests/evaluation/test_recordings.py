"""Regression tests on recordings of real PyTorch jobs. tests/evaluation/keep.py adds to them.

These bounds catch a change for the worse in single runs; the targets are held by the evaluation.
"""

import json
from statistics import median

import pytest

from harness import ROOT, oomcast, replay
from scenarios import SCENARIOS
from score import score_recording
from simulate import score_stretched

FOLDER = ROOT / "tests" / "data" / "recordings"
RUNS = json.loads((FOLDER / "runs.json").read_text())
THRASHED = "08-kept-losses-seed-2.oomcast"
SCORED = [name for name in RUNS if name != THRASHED]


def assert_good(score, worst_error):
    plan = SCENARIOS[score.scenario](score.seed)
    assert score.cause_right, score.cause
    if plan.killed:
        assert score.error <= worst_error
    else:
        assert score.false_alarms <= plan.false_alarm_target


def test_every_scenario_has_a_recording():
    assert {RUNS[name]["scenario"] for name in SCORED} == set(SCENARIOS)


@pytest.fixture(scope="module")
def scores():
    return {name: score_recording(FOLDER / name, [run])[0] for name, run in RUNS.items()}


@pytest.mark.parametrize("name", SCORED)
def test_as_it_ran(scores, name):
    assert_good(scores[name], 0.15)
    assert scores[name].withdrawals <= 1


def test_median_error(scores):
    assert median(s.error for s in scores.values() if s.error is not None) <= 0.05


@pytest.mark.parametrize("name", SCORED)
def test_simulated_over_days_with_noise(name, request):
    score = score_stretched(FOLDER / name, RUNS[name])
    if score.scenario == "18-healthy":
        assert score.false_alarms == 0
        reason = "its workers' buffers grow by an eighth, which over days is named as a cause"
        request.applymarker(pytest.mark.xfail(reason=reason))
    if name == "10-spikes-seed-211.oomcast":
        assert score.cause_right
        reason = "stretched, its spikes last for hours and half of the time, and the error is 62%"
        request.applymarker(pytest.mark.xfail(reason=reason))
    assert_good(score, 0.2)


def test_a_job_that_thrashed_for_a_minute_is_reported_as_that(scores):
    assert scores[THRASHED].outcome == "thrashed"
    assert oomcast("replay", FOLDER / THRASHED).stdout.count("is stuck at its limit") == 1


def test_a_cut_off_recording_replays_and_a_damaged_one_names_the_place(tmp_path):
    whole, file = (FOLDER / THRASHED).read_bytes(), tmp_path / "file"
    statuses = replay(FOLDER / THRASHED, "--json")
    file.write_bytes(whole[:-3])
    assert replay(file, "--json") == statuses[:-1]
    assert "cut off" in oomcast("replay", file).stderr
    middle = len(whole) // 2
    file.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
    result = oomcast("replay", "--json", file)
    assert result.returncode == 1 and "at byte" in result.stderr and "damaged" in result.stderr
    assert 10 < len(result.stdout.splitlines()) < len(statuses)
