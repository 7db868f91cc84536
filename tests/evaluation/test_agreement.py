"""Property: at no sample of any recording do two statements about a job contradict each other.

Each recording of a real job is checked as it ran, and cut off at seeded places for its report.
"""

import json
import random
import re
from collections import Counter

import pytest

from harness import MIB, ROOT, oomcast, replay

RECORDINGS = sorted((ROOT / "tests" / "data").glob("[lr]*/*.oomcast"))
UNITS = {"MiB": MIB, "GiB": 1024 * MIB}
CALM = ("None needed", "Nothing to change")


def sizes_asked_for(text):
    return [float(n) * UNITS[unit] for n, unit in re.findall(r"ask for ([\d.]+) (\wiB)", text)]


def check_domain(domain, node_bytes):
    forecast, diagnosis = domain["forecast"], domain["diagnosis"]
    seconds, remedy = forecast["seconds_to_kill"], diagnosis["remedy"]
    assert (forecast["outlook"] == "kill") == (seconds is not None)
    if seconds is not None:
        assert forecast["earliest_seconds"] <= seconds <= forecast["latest_seconds"]
        assert diagnosis["cause"] not in ("none", "page_cache")
    if forecast["alarm"]:
        assert seconds is not None or domain["thrashing"]
        assert not any(words in remedy for words in CALM)
    if "None needed" in remedy:
        assert forecast["outlook"] == "fits"
    if any(words in remedy for words in CALM):
        assert not sizes_asked_for(remedy) and diagnosis["workers_that_fit"] is None
        assert diagnosis["holders"] == []
    for size in sizes_asked_for(remedy):
        needed = diagnosis["limit_needed_bytes"] or diagnosis["limit_until_job_ends_bytes"]
        assert size == pytest.approx(needed, rel=0.01)
        assert domain["unreclaimable_bytes"] < size <= node_bytes
        assert seconds is None or size > domain["limit_bytes"]
    assert {one["workload"] for one in domain["at_risk"]} <= set(domain["workloads"])


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_each_status_and_kill_agrees_with_itself(recording):
    node_bytes = 0
    for status in replay(recording, "--json"):
        node_bytes = max([node_bytes, *(domain["limit_bytes"] for domain in status["domains"])])
        for domain in status["domains"]:
            check_domain(domain, node_bytes)
    for kill in replay(recording, "--kills"):
        if kill["domain"]:
            check_domain(kill["domain"], node_bytes)
            assert not any(words in kill["domain"]["diagnosis"]["remedy"] for words in CALM)
    log = oomcast("replay", recording).stdout
    for episode in re.split("OOM kill|has ended|no longer expected", log):
        told = Counter(re.findall(r"Z (?:The forecast has moved: )?(\S+ \S+)", episode))
        assert max(told.values(), default=0) <= 5


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_a_report_agrees_with_itself_wherever_the_recording_ends(recording, tmp_path):
    whole, part = recording.read_bytes(), tmp_path / "part.oomcast"
    for length in (
        len(whole),
        random.Random(recording.stem).randrange(len(whole) // 2, len(whole)),
    ):
        part.write_bytes(whole[:length])
        page = oomcast("report", part, "--output", "-").stdout
        data = json.JSONDecoder().raw_decode(page, page.index('{"cases":'))[0]
        for case in data["cases"]:
            calm = any(words in case["remedy"] for words in CALM)
            assert not (calm and case["outcome"] in ("killed", "heading", "growing"))
            for size in sizes_asked_for(case["remedy"]):
                assert size == pytest.approx(case["limitNeeded"], rel=0.01)
                assert size > case["peak"]
