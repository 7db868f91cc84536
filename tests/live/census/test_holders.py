"""Each way of keeping memory, on each supported CPython. A job grows by 4 MiB between censuses."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from counting import KEEPERS, TAKE_CENSUS, censuses, talking

from conftest import conda_python
from harness import MIB, PYTHON_VERSIONS, TIMEOUT, Agent, eventually, rollup_bytes, status_field

pytestmark = pytest.mark.host_only

# The first holder's name, type and way of keeping.
HOLDERS = {
    "global_list": ("HISTORY", "list", "container"),
    "local_list": ("local_list.kept", "list", "container"),
    "attribute_dict": ("Dataset.cache", "dict", "container"),
    "class_variable": ("Dataset.registry", "list", "container"),
    "slot": ("Slotted.rows", "list", "container"),
    "wide_names": ("Größe.数据", "list", "container"),
    "local_set": ("local_set.seen", "set", "container"),
    "local_deque": ("local_deque.recent", "deque", "container"),
    "small_items": ("small_items.words", "list", "container"),
    "list_in_dict": ("TABLES[]", "list", "container"),
    "full_queue": ("full_queue.backlog", "Queue", "queue"),
    "simple_queue": ("full_queue.backlog", "SimpleQueue", "queue"),
    "asyncio_queue": ("full_queue.backlog", "Queue", "queue"),
    "executor": ("executor.pool._work_queue", "SimpleQueue", "queue"),
    "bounded_cache": ("decode", "lru_cache", "lru_cache"),
    "method_cache": ("Dataset.load", "lru_cache", "lru_cache"),
    "cycle": ("cycle.batches", "cycle", "cycle"),
    "unnamed_cycle": ("unnamed_cycle.<cycle>", "cycle", "cycle"),
    "closure": ("closure.hook.outputs", "list", "container"),
    "default_argument": ("remember.earlier", "list", "container"),
    "generator": ("shuffled.pending", "list", "container"),
    "other_thread": ("local_list.kept", "list", "container"),
    "linked_list": ("linked_list.latest", "Record", "container"),
    "longer_string": ("longer_string.log", "bytes", "array"),
    "library_registry": ("Manager.loggerDict", "dict", "container"),
    "uncollected_cycles": ("Record", "Record", "garbage"),
    "cycles_of_dicts": ("dict", "dict", "garbage"),
    "frozen_heap": ("Dataset.cache", "dict", "container"),
    "namespace_from_data": ("namespace_from_data.rows.?", "list", "container"),
    "attribute_from_data": ("Record.?", "list", "container"),
    "class_variable_from_data": ("Record.?", "list", "container"),
    "global_from_data": ("?", "list", "container"),
    "namespace_from_code": ("namespace_from_code.state.episodes", "list", "container"),
    "linked_list_beside_its_like": ("linked_list_beside_its_like.kept", "list", "container"),
    "one_key_of_many": ("one_key_of_many.by_class[]", "list", "container"),
    "deep_list": ("deep_list.nested[][][][]", "list", "container"),
    "list_in_list_in_list": ("list_in_list_in_list.history[][][][]", "list", "container"),
    "exit_callbacks": ("atexit.callbacks", "list", "container"),
    "beside_a_history": ("beside_a_history.kept", "list", "container"),
}
# What they keep adds up to the growth only if shared objects count once, and siblings as one.
SUMS = {
    "keys_share_an_instance": ("Episode.reward", "lru_cache", "lru_cache"),
    "items_share_a_block": ("items_share_a_block.transitions", "list", "container"),
    "item_repeated": ("item_repeated.repeats", "list", "container"),
    "items_with_back_references": ("items_with_back_references.episodes", "list", "container"),
    "listed_and_indexed": ("listed_and_indexed.rows", "list", "container"),
    "many_attributes": ("Rollout.obs + Rollout.actions + 6 more", "list", "container"),
    "two_locals": ("two_locals.inputs + two_locals.outputs", "container", "container"),
    "one_list_in_each_layer": ("Layer0.outputs + Layer5.outputs + 6 more", "list", "container"),
}
WITH_TORCH = {
    "larger_array": ("larger_array.scores", "ndarray", "array"),
    "array_views": ("array_views.corners", "list", "container"),
    "tensor_slices": ("tensor_slices.firsts", "list", "container"),
    "collated_samples": ("collated_samples.samples", "list", "container"),
    "module_tensors": ("Model.kept", "list", "container"),
    "running_total": ("running_total.total", "Tensor", "graph"),
}


@pytest.fixture(params=["debian", *PYTHON_VERSIONS])
def python(request):
    return "/usr/bin/python3" if request.param == "debian" else conda_python(request.param)


def last_holders(python, keeper):
    with talking(python, KEEPERS, keeper) as job:
        return list(censuses(job, 9))[-1]


def assert_first_holders(python, expected):
    found = {keeper: last_holders(python, keeper) for keeper in expected}
    named = {k: [(h["name"], h["type"], h["kind"]) for h in found[k]] for k in found}
    assert named == {keeper: [holder] for keeper, holder in expected.items()}
    texts = [v for (holder,) in found.values() for v in holder.values() if isinstance(v, str)]
    assert "4711" not in json.dumps(texts)  # it is in every value and key
    rates = {k: found[k][0]["bytes_per_second"] for k in found if expected[k][2] != "graph"}
    assert rates == pytest.approx(dict.fromkeys(rates, 4 * MIB), rel=0.2)
    return found


def test_each_way_of_keeping(python):
    found = assert_first_holders(python, HOLDERS)
    capacities = {k: holder["capacity"] for k, (holder,) in found.items() if holder["capacity"]}
    assert capacities == {"bounded_cache": 100_000}
    (holder,) = found["local_list"]
    assert (holder["items"], holder["item_type"]) == (128, "Record")
    assert holder["items_per_second"] == pytest.approx(16)


def test_holders_add_up_to_what_was_kept():
    found = assert_first_holders("/usr/bin/python3", SUMS)
    sizes = {keeper: holder["bytes"] for keeper, (holder,) in found.items()}
    assert sizes == pytest.approx(dict.fromkeys(SUMS, 32 * MIB), rel=0.15)


@pytest.mark.parametrize("more", range(0, 2000, 500))
def test_cycles_are_named_wherever_a_census_with_little_memory_ends(more):
    with talking("/usr/bin/python3", KEEPERS, "many_small_cycles") as job:
        holders = list(censuses(job, 9, allowed=8 * MIB + more))[-1]
    assert [(holder["name"], holder["kind"]) for holder in holders] == [("Record", "garbage")]


def test_a_linked_list_too_long_to_follow(python):
    (holder,) = last_holders(python, "long_linked_list")
    assert holder["name"] == "long_linked_list.latest"
    assert holder["items"] == pytest.approx(200_000 + 128 * 64, rel=0.01)
    assert holder["items_per_second"] == pytest.approx(1024, rel=0.05)


def test_no_holder_exceeds_its_process():
    with talking("/usr/bin/python3", KEEPERS, "never_written") as job:
        for holders in censuses(job, 9):
            anon = int(status_field(job.pid, "RssAnon")) << 10
            assert all(holder["bytes"] <= anon for holder in holders)
    assert holders[0]["bytes_per_second"] == pytest.approx(4 * MIB, rel=0.2)


@pytest.mark.parametrize(
    ("keeper", "capacities"),
    [
        ("ring", {500}),
        ("bounded_cache", {100_000}),
        ("list_of_none", {96}),
        ("ring_beside_a_leak", {500, None}),
        ("ring_and_list_under_one_name", {None}),
    ],
)
def test_a_capacity_is_known_from_the_first_finding_on(keeper, capacities):
    with talking("/usr/bin/python3", KEEPERS, keeper) as job:
        for holders in list(censuses(job, 6))[3:]:
            assert {holder["capacity"] for holder in holders} == capacities


@pytest.mark.parametrize("source", ["procfs", "ebpf"])
def test_an_exec_ends_a_holder_and_the_next_program_gets_its_own(own_cgroup, tmp_path, source):
    leak = "import time\n{0} = []\nfor _ in range(1500): {0}.append(b'1' * 2**17); time.sleep(0.01)"
    second = leak.format("after")
    on_signal = f"lambda *_: os.execv(sys.executable, [sys.executable, '-c', {second!r}])"
    first = f"import os, signal, sys\nsignal.signal(signal.SIGUSR1, {on_signal})\n"
    flags = ["--stacks", "--source", source]
    with Agent(tmp_path, *flags, match="^python") as agent, own_cgroup.child(400 * MIB) as cgroup:
        command = ["/usr/bin/python3", "-c", first + leak.format("before")]
        job = subprocess.Popen(cgroup.wrap(command))

        def names():
            domain = agent.domain_of(cgroup)
            return [holder["name"] for holder in domain["diagnosis"]["holders"]] if domain else []

        assert eventually(names, "a holder", 15) == ["before"]
        job.send_signal(signal.SIGUSR1)
        eventually(lambda: b"before" not in Path(f"/proc/{job.pid}/cmdline").read_bytes(), "exec")
        agent.fresh()
        assert eventually(names, "the next holder", 15) == ["after"]


@pytest.mark.parametrize("keeper", ["subclass_by_a_library", "subclass_with_a_mixin"])
def test_a_librarys_subclass_of_the_jobs_class_is_the_jobs_own(python, keeper):
    (holder,) = last_holders(python, keeper)
    assert holder["remedy"].startswith("Bound Dataset.cache:")


def test_a_librarys_own_registry_gets_no_remedy_for_the_jobs_code():
    (holder,) = last_holders("/usr/bin/python3", "library_registry")
    assert holder["remedy"].startswith("A library keeps these objects in Manager.loggerDict")


def test_arrays_and_tensors(torch_python):
    found = assert_first_holders(torch_python, WITH_TORCH)
    to_clone = {keeper for keeper, (holder,) in found.items() if "clone()" in holder["remedy"]}
    assert to_clone == {"array_views", "tensor_slices"}


@pytest.mark.parametrize("keeper", ["native_memory", "level_buffer"])
def test_no_holder_is_named_where_none_grows(python, keeper):
    with talking(python, KEEPERS, keeper) as job:
        assert not any(censuses(job, 9))


def test_no_shared_page_is_copied():
    """Reading a page with process_vm_readv would give the child its own copy of it.

    The job itself writes to a few.
    """

    def shared_kib(pid):
        return rollup_bytes(pid, "Shared_Dirty") // 1024

    with talking("/usr/bin/python3", KEEPERS, "forked") as job:
        child = int(job.stdout.readline())
        assert job.stdout.readline() == "waiting\n"
        before = shared_kib(child)
        lines = f"1 {1 << 40}\n100000000 {1 << 40}\n".encode() * 3
        answers = subprocess.check_output([TAKE_CENSUS, str(child)], input=lines)
        assert before > 50_000 and before - shared_kib(child) < 100
        assert all(
            json.loads(line)["largest"] == ["forked.shared"] for line in answers.splitlines()
        )


def test_damaged_reads_end_without_a_crash(python):
    with talking(python, KEEPERS, "everything") as job:
        job.stdout.readline()
        found = subprocess.check_output([TAKE_CENSUS, str(job.pid), "24"], timeout=TIMEOUT)
    assert int(found) >= 8  # or else the damage ends each census at its start
