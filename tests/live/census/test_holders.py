"""Each way of keeping memory, on each supported CPython. A job grows by 4 MiB between censuses."""

import json
import subprocess
from pathlib import Path

import pytest
from counting import KEEPERS, TAKE_CENSUS, censuses, talking

from conftest import conda_python
from harness import MIB, PYTHON_VERSIONS, TIMEOUT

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
    "frozen_heap": ("Dataset.cache", "dict", "container"),
    "namespace_from_data": ("namespace_from_data.rows.?", "list", "container"),
    "attribute_from_data": ("Record.?", "list", "container"),
    "class_variable_from_data": ("Record.?", "list", "container"),
    "global_from_data": ("?", "list", "container"),
    "namespace_from_code": ("namespace_from_code.state.episodes", "list", "container"),
    "beside_a_history": ("beside_a_history.kept", "list", "container"),
}
WITH_TORCH = {
    "larger_array": ("larger_array.scores", "ndarray", "array"),
    "array_views": ("array_views.corners", "list", "container"),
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
    (holder,) = assert_first_holders(python, HOLDERS)["local_list"]
    assert (holder["items"], holder["item_type"]) == (128, "Record")
    assert holder["items_per_second"] == pytest.approx(16)


@pytest.mark.parametrize("keeper", ["subclass_by_a_library", "subclass_with_a_mixin"])
def test_a_librarys_subclass_of_the_jobs_class_is_the_jobs_own(python, keeper):
    (holder,) = last_holders(python, keeper)
    assert holder["remedy"].startswith("Bound Dataset.cache:")


def test_a_librarys_own_registry_gets_no_remedy_for_the_jobs_code():
    (holder,) = last_holders("/usr/bin/python3", "library_registry")
    assert holder["remedy"].startswith("A library keeps these objects in Manager.loggerDict")


def test_arrays_and_tensors(torch_python):
    assert_first_holders(torch_python, WITH_TORCH)


@pytest.mark.parametrize("keeper", ["native_memory", "level_buffer"])
def test_no_holder_is_named_where_none_grows(python, keeper):
    with talking(python, KEEPERS, keeper) as job:
        assert not any(censuses(job, 9))


def test_no_shared_page_is_copied():
    """Reading a page with process_vm_readv would give the child its own copy of it.

    The job itself writes to a few.
    """

    def shared_kib(pid):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return int(rollup.split("Shared_Dirty:")[1].split()[0])

    with talking("/usr/bin/python3", KEEPERS, "forked") as job:
        child = int(job.stdout.readline())
        assert job.stdout.readline() == "waiting\n"
        before = shared_kib(child)
        answers = subprocess.check_output([TAKE_CENSUS, str(child)], input=b"1\n100000000\n" * 3)
        assert before > 50_000 and before - shared_kib(child) < 100
        assert all(
            json.loads(line)["largest"] == ["forked.shared"] for line in answers.splitlines()
        )


def test_damaged_reads_end_without_a_crash(python):
    with talking(python, KEEPERS, "everything") as job:
        job.stdout.readline()
        found = subprocess.check_output([TAKE_CENSUS, str(job.pid), "24"], timeout=TIMEOUT)
    assert int(found) >= 8  # or else the damage ends each census at its start
