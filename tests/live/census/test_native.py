"""Memory that a stripped library or the allocator keeps. A job grows by 4 MiB between censuses."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest
from counting import TAKE_CENSUS, censuses, talking

from conftest import unavailable
from harness import BUILD, MIB, TIMEOUT, TOOLS, status_field

pytestmark = pytest.mark.host_only
KEEPERS = Path(__file__).with_name("native_keepers.py")
LIBRARY = BUILD / "tests" / "libkeeper.so"
SYSTEM = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")
ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"]


def python_of(tools):
    python = TOOLS / tools / "bin" / "python"
    if not python.exists():
        unavailable(f"{python} is missing; scripts/test-slow.sh installs it")
    return python


def started(*keeper, python="/usr/bin/python3", settings=()):
    return talking(
        "env",
        "GLIBC_TUNABLES=glibc.malloc.arena_test=64",
        *settings,
        python,
        "-B",
        KEEPERS,
        *keeper,
    )


def last(*keeper, field="holders", **options):
    with started(*keeper, **options) as job:
        return list(censuses(job, 11, field=field))[-1]


@pytest.mark.parametrize(
    ("function", "type_name", "proof"),
    [
        ("keep_objects", "keeper::Entry", "have objects such as keeper::Entry"),
        ("keep_buffers", "keeper::Picture", "are buffers of objects such as keeper::Picture"),
        ("keep_planes", "keeper::Volume", "are buffers of objects such as keeper::Volume"),
        ("keep_callbacks", "", "point into it"),
    ],
)
def test_an_unknown_library_gets_its_name(function, type_name, proof):
    (holder,) = last("library", LIBRARY, function)
    assert (holder["kind"], holder["library"], holder["sure"]) == ("native", "libkeeper.so", True)
    assert holder["type"] == type_name and proof in holder["text"]
    assert holder["bytes_per_second"] == pytest.approx(4 * MIB, rel=0.25)
    assert "No remedy is known for libkeeper.so" in holder["remedy"]
    assert "patient" not in json.dumps(holder)


@pytest.mark.parametrize(
    "keeper",
    [
        "in_a_large_process",
        "in_a_thread",
        pytest.param(
            "beside_plain_data",
            marks=pytest.mark.xfail(
                reason="the owners lie in a page or two, which a sample of a heap can miss",
                strict=False,
            ),
        ),
    ],
)
def test_the_owner_of_buffers_is_found_wherever_malloc_has_put_it(keeper):
    (holder,) = last(keeper, LIBRARY, "keep_buffers")
    assert holder["type"] == "keeper::Picture"
    assert holder["bytes_per_second"] == pytest.approx(4 * MIB, rel=0.25)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_under_another_allocator(allocator):
    settings = [f"LD_PRELOAD={SYSTEM / allocator}"]
    (holder,) = last("library", LIBRARY, "keep_objects", settings=settings)
    assert holder["type"] == "keeper::Entry"
    (holder,) = last("library", LIBRARY, "keep_buffers", settings=settings)
    assert holder["type"] == "keeper::Picture"
    said = last("plain_buffers", LIBRARY, settings=settings, field="unowned")
    assert f"the mappings of {allocator.partition('.')[0]}.so" in said


@pytest.mark.parametrize("keeper", ["plain_buffers {}", "library {} keep_nothing"])
def test_a_library_that_keeps_nothing_is_not_named(keeper):
    with started(*keeper.format(LIBRARY).split()) as job:
        assert not any(censuses(job, 11))


def test_memory_in_use_is_not_put_down_to_the_allocator():
    assert ", 0 B are free" in last("plain_buffers", LIBRARY, field="unowned")


def test_a_python_object_that_has_the_bytes_is_named_alone():
    assert [one["name"] for one in last("beside_a_list", LIBRARY)] == ["beside_a_list.kept"]


def test_objects_that_only_grow_in_step_come_after_the_library():
    assert last("beside_open_files", LIBRARY)[0]["library"] == "libkeeper.so"


@pytest.mark.parametrize(
    ("keeper", "setting"),
    [("large_gaps", "MALLOC_MMAP_THRESHOLD_=65536"), ("idle_threads", "MALLOC_ARENA_MAX=1")],
)
def test_the_setting_that_fits_is_advised_and_ends_the_growth(keeper, setting):
    (holder,) = last(keeper)
    assert holder["kind"] == "allocator" and f"run with {setting} in" in holder["remedy"]
    assert holder["bytes_per_second"] == pytest.approx(4 * MIB, rel=0.25)
    with started(keeper, settings=[setting]) as job:
        sizes = [int(status_field(job.pid, "RssAnon")) << 10 for _ in censuses(job, 11)]
    assert sizes[-1] - sizes[2] < 4 * MIB


@pytest.mark.parametrize(
    "setting",
    ["MALLOC_MMAP_THRESHOLD_=9000000", "GLIBC_TUNABLES=glibc.malloc.mmap_threshold=9000000"],
)
def test_a_setting_that_is_set_is_not_advised(setting):
    (holder,) = last("large_gaps", settings=[setting])
    assert "MALLOC_" not in holder["remedy"] and "malloc_trim(0)" in holder["remedy"]


def test_a_profiler_that_is_on(torch_python):
    holder = last("profiler", python=torch_python)[0]
    assert holder["name"] == "the PyTorch profiler's events"
    assert holder["variable"] == "profiler.recorder"
    assert "torch.profiler.schedule(" in holder["remedy"]


def test_a_profiler_that_has_stopped_is_not_named(torch_python):
    assert not last("stopped_profiler", python=torch_python)


@pytest.mark.parametrize("model", ["BPE", "Unigram"])
def test_what_a_library_in_rust_keeps(model):
    holder = last("word_cache", model, python=python_of("trainers"))[0]
    assert holder["library"] == "tokenizers/tokenizers.so"


def test_a_library_in_rust_that_keeps_no_more_is_not_named():
    assert not last("beside_a_tokenizer", python=python_of("trainers"))


def test_damaged_reads_end_without_a_crash():
    with started("everything", LIBRARY, python=python_of("trainers")) as job:
        assert job.stdout.readline() == "waiting\n"
        subprocess.run([TAKE_CENSUS, str(job.pid), "24"], check=True, timeout=TIMEOUT)


@pytest.mark.slow
@pytest.mark.parametrize("keeper", ["jax_arrays", "eager_tensors"])
def test_the_sizes_of_other_frameworks_arrays(keeper):
    with started(keeper, python=python_of("frameworks")) as job:
        (holder,) = list(censuses(job, 30))[-1]
    assert holder["name"] == f"{keeper}.kept"
    assert holder["bytes"] == pytest.approx(holder["items"] * MIB / 4, rel=0.1)
