"""The dashboards as Grafana's components draw them, from a real Prometheus and a made-up fleet."""

import copy
import time

import drawing
import made_up_fleet
import pytest
from grafana import View, follow
from made_up_fleet import FIX, SLURM_FIX

pytestmark = pytest.mark.host_only

TRAIN_0, SLURM = "train-0/main train.py", "4711.0 c++(1).py"
LAPTOP = 1440  # pixels


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with made_up_fleet.prometheus(tmp_path_factory.mktemp("prometheus")) as running:
        yield running


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    with drawing.screen(tmp_path_factory.mktemp("screen")) as running:
        yield running


@pytest.fixture(scope="module")
def fleet(prometheus):
    return View(prometheus, "fleet")


@pytest.fixture(scope="module")
def alarmed(prometheus):
    return View(prometheus, "job", owner="team-a", instance="gpu-7")


@pytest.mark.parametrize("name", ["fleet", "alarmed"])
def test_every_panel_draws_something_and_cuts_no_text_off(screen, request, name):
    view = request.getfixturevalue(name)
    assert screen.blank(view) == set()
    for title, seen in screen.draw(view, LAPTOP).items():
        assert seen.cut_off == [], title
        for step in view.panels[title].get("transformations", [])[-1:]:
            columns, names = step["options"]["indexByName"], step["options"]["renameByName"]
            shown = [names[column] for column in columns if column in names]
            assert seen.header == shown, title


def test_a_blank_panel_cut_off_text_and_an_error_are_noticed(screen, alarmed):
    broken = copy.deepcopy(alarmed)
    assert "Latest culprit" in screen.draw(broken, 500)["Latest culprit"].cut_off
    broken.start, broken.end = (
        broken.end + 60,
        broken.end + 120,
    )  # the lines are now outside the graphs
    assert screen.blank(broken) == {
        title for title, panel in broken.panels.items() if panel["type"] == "timeseries"
    }
    broken.results = {key: [] for key in broken.results}
    assert screen.blank(broken) == set(broken.panels)
    broken.panels["Alarm"]["fieldConfig"] = None
    with pytest.raises(AssertionError, match="TypeError"):
        screen.draw(broken)


def test_the_fleet_adds_up_memory_kills_and_gpu_hours_by_owner(screen, fleet):
    seen = screen.draw(fleet)
    assert seen["By namespace"].rows == [
        ["team-a", "128 GiB", "96 GiB", "0", ""],
        ["team-b", "64 GiB", "16 GiB", "4", ""],
    ]
    assert seen["By user"].rows == [["alice", "16 GiB", "4 GiB", "3", "10.0"]]
    assert seen["By account"].rows == [["vision", "16 GiB", "4 GiB", "3", "10.0"]]
    assert (seen["Processes killed"].text, seen["GPU-hours lost"].text) == ("7", "10.0")


def test_kills_of_jobs_whose_gpus_are_unknown_do_not_read_as_no_loss(screen, prometheus):
    for namespace, hours in (("team-b", "not known"), ("team-a", "0.0")):
        seen = screen.draw(View(prometheus, "fleet", namespace=namespace))
        assert seen["GPU-hours lost"].text == hours
        assert [(row[0], row[-1]) for row in seen["By namespace"].rows] == [(namespace, "")]


@pytest.mark.parametrize(
    ("chosen", "owner", "alarms", "killed", "limits"),
    [
        ({"namespace": "team-a"}, "team-a", 2, 0, 4),
        ({"namespace": "team-b"}, "team-b", 0, 2, 4),
        ({"user": "alice"}, "alice", 0, 1, 2),
        ({"account": "vision"}, "alice", 0, 1, 2),
    ],
)
def test_the_fleets_pickers_leave_one_owner(prometheus, chosen, owner, alarms, killed, limits):
    view = View(prometheus, "fleet", **chosen)
    labels = [s["metric"] for result in (*view.results.values(), *view.annotations) for s in result]
    named = {one.get(k) for one in labels for k in ("owner", "namespace", "user")}
    assert named == {owner, None}
    for title, count in (("Alarms", alarms), ("Out of memory in a day", alarms)):
        assert view.rows(title) == [{"Value": count}]
    assert view.rows("Jobs killed") == [{"Value": killed}]
    outlooks = ("kill", "unknown", "fits")
    assert sum(view.rows("Limits by outlook", one)[0]["Value"] for one in outlooks) == limits


def test_the_holder_and_the_fix_are_shown_as_text(screen, prometheus, fleet, alarmed):
    of_pod, of_slurm = ["Model.kept (list)", FIX, "not known"], ["not known", SLURM_FIX, "20 GiB"]
    assert sorted(screen.draw(fleet)["What to change"].rows) == [
        ["alice", SLURM, "gpu-7", *of_slurm],
        ["team-a", TRAIN_0, "gpu-7", *of_pod],
        ["team-a", TRAIN_0, "gpu-8", *of_pod],
    ]
    assert screen.draw(alarmed)["What to change"].rows == [of_pod]
    killed = screen.draw(View(prometheus, "job", owner="alice"))
    assert (killed["What to change"].rows, killed["Time to kill"].text) == ([of_slurm], "killed")


def test_the_jobs_pickers_go_from_the_owner_to_the_job_and_its_nodes(prometheus):
    options = View(prometheus, "job", owner="team-b").options
    assert list(options)[:3] == ["owner", "title", "instance"]
    assert options["owner"] == ["alice", "team-a", "team-b"]
    assert (options["title"], options["instance"]) == ([TRAIN_0], ["gpu-7", "gpu-9"])
    cgroups = View(prometheus, "job", owner="alice").options["cgroup"]
    assert cgroups == ["/slurm/uid_1000/job_4711/inner", "/slurm/uid_1000/job_4711"]


@pytest.mark.parametrize(("owner", "alone_on"), [("team-a", "gpu-8"), ("team-b", "gpu-9")])
def test_a_pod_looks_the_same_beside_another_tenants_of_its_name(prometheus, owner, alone_on):
    span = (time.time() - 60, time.time() + 120)

    def shown(node):
        view = View(prometheus, "job", span, owner=owner, instance=node)
        figures = {}
        for key, result in (view.results | {("marks",): view.annotations[0]}).items():
            for series in result:
                labels = sorted((k, v) for k, v in series["metric"].items() if v != node)
                last = float((series.get("value") or series["values"][-1])[1])
                is_rate = "rate(" in str(view.panels.get(key[0]))  # depends on when it was scraped
                figures[key, str(labels)] = last > 0 if is_rate else last
        return figures, view.options

    assert shown("gpu-7") == shown(alone_on)


@pytest.mark.parametrize(
    "title", ["Jobs by time to kill", "What to change", "Recent kills", "Fullest jobs"]
)
def test_each_row_links_to_its_own_job(prometheus, fleet, title):
    placement = ("namespace", "pod", "container", "hpc_job", "hpc_step", "workload", "instance")
    assert len(fleet.rows(title)) > 1
    for row in fleet.rows(title):
        name, variables = follow(fleet.panels[title], row)
        picked = View(prometheus, name, **variables).picked
        assert [picked[label] for label in placement] == [row.get(label, "") for label in placement]
