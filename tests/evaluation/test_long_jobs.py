"""Regression tests on hour-long real jobs, and on simulated curves of hard shapes."""

import json

import pytest

from harness import OOMCAST, ROOT
from long.score import score_folder
from shapes import SHAPES, forecast, score_shape

FOLDER = ROOT / "tests" / "data" / "long"


@pytest.fixture(scope="module")
def results():
    return score_folder(FOLDER, OOMCAST)


def test_healthy_jobs_get_no_alarm_and_end_as_fitting(results):
    healthy = [result for result in results if not result.ours.killed]
    assert len(healthy) == 3
    for result in healthy:
        assert result.ours.alarms == 0, result.name
        assert any(moment.fits for moment in result.moments), result.name


def test_killed_jobs_get_one_alarm_that_stands(results):
    killed = [result for result in results if result.ours.killed]
    assert len(killed) == 3
    for result in killed:
        ours = result.ours
        assert (ours.alarms, ours.stands) == (1, True), result.name
        assert ours.lead_seconds > 0.3 * ours.seconds, result.name
        assert not any(m.fits for m in result.moments if m.time > ours.seconds / 5), result.name
        assert ours.range_holds >= 0.8, result.name


def test_the_error_on_killed_jobs_is_well_below_the_lines(results):
    killed = [result for result in results if result.ours.killed]
    assert sum(r.ours.error for r in killed) < 0.6 * sum(r.line.error for r in killed)


def test_respawned_workers_get_no_alarm_from_their_curve_alone(results):
    (result,) = (result for result in results if result.name == "respawned_workers")
    limit = json.loads((FOLDER / "runs.json").read_text())[result.name]["limit_bytes"]
    rows = [(round(moment.time, 3), moment.used_bytes) for moment in result.moments]
    assert not any(moment.alarm for moment in forecast(rows, limit))


@pytest.mark.parametrize("shape", SHAPES)
def test_hard_shapes_beat_the_line_and_are_warned_in_time(shape):
    kills, error, line_error, in_time = score_shape(shape, seeds=20)
    assert kills >= 10
    assert in_time >= 0.8
    assert error < line_error
