"""A real Ray in a container whose limit is raised while it runs."""

import pytest
from test_frameworks import JOBS, LONGEST, contained, default_agent  # noqa: F401

from harness import MIB, eventually, forecast_error

pytestmark = [pytest.mark.host_only, pytest.mark.slow]


def test_ray_keeps_the_threshold_that_it_started_with(default_agent, own_cgroup):  # noqa: F811
    with own_cgroup.child() as cgroup:
        cgroup.set_limit(1000 * MIB)
        with contained(cgroup, "python", JOBS.name, "ray_actor") as (job, home):

            def is_foreseen():
                domain = default_agent.domain_of(cgroup)
                return domain and domain["killer"] == "ray" and cgroup.usage() > 600 * MIB

            eventually(is_foreseen, "Ray's threshold", LONGEST)
            cgroup.set_limit(1600 * MIB)
            job.wait(LONGEST)
            assert "node running low on memory" in (home / "log").read_text()
    (kill,) = default_agent.kills(cgroup)
    assert (kill["killer"], kill["limit_bytes"]) == ("ray", 1600 * MIB)
    assert kill["domain"]["threshold_bytes"] == pytest.approx(950 * MIB, rel=0.001)
    assert kill["warning_seconds"] > 5 and forecast_error(kill) < 0.1
