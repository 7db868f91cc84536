"""Several users' jobs on one agent."""

import contextlib
import subprocess

import pytest

from harness import AS_NOBODY, MIB, Agent, eventually, open_folder

pytestmark = pytest.mark.host_only
LEAK = """
import sys, time
kept = []
for _ in range(1200):
    kept.append(b"x" * int(float(sys.argv[1]) * 2**20 / 20))
    time.sleep(0.05)
"""


def test_the_nearest_kill_gets_its_holder_beside_faster_leaks(own_cgroup, tmp_path):
    with contextlib.ExitStack() as stack:
        agent = stack.enter_context(Agent(tmp_path, "--stacks", interval="250ms", match="^leaker$"))
        python = stack.enter_context(open_folder()) / "leaker"
        python.symlink_to("/usr/bin/python3")

        def leak(mib_a_second, limit_mib, *prefix):
            cgroup = stack.enter_context(own_cgroup.child(limit_mib * MIB))
            command = [*prefix, python, "-c", LEAK, str(mib_a_second)]
            subprocess.Popen(cgroup.wrap(command))
            return cgroup

        for _ in range(3):
            leak(12, 2000)
        cgroup = leak(5, 80, *AS_NOBODY)
        holders = []

        def killed():
            if (domain := agent.domain_of(cgroup)) and domain["forecast"]["alarm"]:
                holders.append(bool(domain["diagnosis"]["holders"]))
            return agent.kills(cgroup)

        (kill,) = eventually(killed, "the kill")
        assert holders and holders == sorted(holders), "a holder that was known was forgotten"
        workload = kill["victim"]["workload"]
        agent.fresh()
        assert agent.metric("workload_info", workload=workload, user="nobody") == 1
        ((advice, _),) = agent.metrics("workload_advice_info", workload=workload)
    assert advice["holder"] == "kept (list)" and advice["fix"].startswith("Bound kept")
