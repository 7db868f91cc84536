"""The scoring of the leaking jobs, which themselves run outside CI."""

import re
from dataclasses import replace

import pytest

from leaks.score import Job, Score, all_jobs, met, remedy_failure, totals
from leaks.watch import Run

LEAK = Job("leak", None, 100, cause="main_growth", holder=r"\.kept")
NATIVE = Job("native", None, 100, cause="main_growth")
ARROW = Job("arrow", None, 100, cause="main_growth", library="arrow")
HEALTHY = Job("healthy", None, 100, healthy=True)


def score(job, holders=(), cause="main_growth", verdict=None, cpu=0.5, peak=10 << 20):
    verdict = verdict or ("healthy" if job.healthy else "killed")
    summary = {
        "run": {"verdict": verdict, "diagnosis": {"cause": cause}},
        "holders": [
            {"module": None, "library": None, "sure": None}
            | (holder if isinstance(holder, dict) else {"name": holder})
            for holder in holders
        ],
    }
    killed = verdict == "killed"
    return Score(job, Run(int(killed), killed, 60, summary, cpu, peak))


def missed(*scores):
    return [total[0] for total in totals(scores) if not met(total)]


def test_one_wrong_holder_in_ten_is_allowed_and_two_are_not():
    right, second = score(LEAK, ["Model.kept", "losses"]), score(LEAK, ["losses", "Model.kept"])
    assert not missed(*[right] * 9, second, score(NATIVE), score(HEALTHY))
    assert missed(*[right] * 8, second, score(LEAK)) == ["true holder first"]


@pytest.mark.parametrize(
    ("wrong", "target"),
    [
        (score(NATIVE, cause="unknown"), "causes right"),
        (score(NATIVE, ["floats"]), "no holder where nothing shows one"),
        (score(NATIVE, verdict="growing"), "jobs that ended as planned"),
        (score(HEALTHY, ["history"]), "healthy jobs with no holder"),
        (score(HEALTHY, verdict="growing"), "healthy jobs called healthy"),
        (score(HEALTHY, cpu=2), "watchers within 2% of a core and 64 MiB"),
        (score(HEALTHY, peak=70 << 20), "watchers within 2% of a core and 64 MiB"),
        (score(HEALTHY, cpu=0, peak=0), "watchers within 2% of a core and 64 MiB"),
    ],
)
def test_any_other_fault_misses_its_target(wrong, target):
    assert missed(wrong, *[score(LEAK, ["Model.kept"])] * 20) == [target]


def test_a_library_must_come_first_and_no_other_may_be_named():
    arrow, other = ({"name": "", "library": f, "sure": True} for f in ("libarrow.so", "libfoo.so"))
    right, unshown = score(ARROW, [arrow]), score(ARROW, [arrow | {"sure": None}])
    assert not missed(*[right] * 4, score(ARROW))
    assert missed(*[right] * 3, unshown) == ["true library or allocator first"]
    assert missed(score(ARROW, [arrow, other])) == ["no wrong library"]


def test_a_remedy_counts_if_it_was_printed_and_saves_the_job_with_its_results():
    def ended(result, verdict="healthy"):
        done = score(LEAK, verdict=verdict)
        return Score(LEAK, replace(done.run, results=result))

    def failure(printed, fixed, roomy=("1",)):
        diagnosed = score(replace(LEAK, remedy="clear it"))
        diagnosed.remedy = printed
        return remedy_failure(diagnosed, lambda _: fixed, lambda: ended(roomy))

    assert failure("So clear it.", ended(("1",))) is None
    assert "lacks" in failure("Bound it.", ended(("1",)))
    assert "does not finish" in failure("So clear it.", ended(("1",), "killed"))
    assert "its results are" in failure("So clear it.", ended(("2",)))
    assert "its results are" in failure("So clear it.", ended(()), ())


def test_every_leaking_job_states_its_cause_and_remedy():
    leaking = [job for job in all_jobs() if not job.healthy]
    assert len(leaking) >= 14
    for job in leaking:
        assert job.cause and re.compile(job.remedy), job.name
