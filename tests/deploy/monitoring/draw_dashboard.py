"""Draws docs/dashboard.png: the top of the job dashboard, for a real job that leaks. Not run in CI.

Usage, as root: /usr/bin/python3 tests/deploy/monitoring/draw_dashboard.py
It takes 5 minutes, and needs pngquant.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
sys.path += [str(ROOT / folder) for folder in ("scripts", "tests")]

import drawing  # noqa: E402
import stack  # noqa: E402
from grafana import View  # noqa: E402

from cgroups import Cgroup  # noqa: E402
from harness import MIB, TORCH_PYTHONS, Agent, eventually  # noqa: E402

WIDTH, LIMIT = 1280, 1280 * MIB
TRAIN = """
import time, torch

class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(256, 256)
        self.kept = []

    def forward(self, batch):
        output = super().forward(batch)
        self.kept.append(output.detach())
        return output

model = Model()
while True:
    model(torch.ones(400, 256)).sum().backward()
    time.sleep(0.1)
"""
# There is no kubelet here, so the scrape puts the job in a pod.
AS_POD = [
    {
        "source_labels": ["workload"],
        "regex": "train.py",
        "target_label": label,
        "replacement": value,
    }
    for label, value in {"namespace": "team-a", "pod": "train-0", "container": "main"}.items()
]
WARNED = """oomcast_workload_advice_info{namespace="team-a", holder!=""}
  and on (namespace) oomcast_workload_seconds_to_kill < 100"""


def alarmed_job(folder):
    (folder / "train.py").write_text(TRAIN)
    with Agent(folder, "--stacks", interval=None, match=None) as agent:
        targets = [
            {"targets": [agent.url.removeprefix("http://")], "labels": {"instance": "gpu-7"}}
        ]
        with (
            stack.prometheus(folder, targets, metric_relabel_configs=AS_POD) as prometheus,
            Cgroup.own().child(LIMIT) as cgroup,
        ):
            start = time.time()
            subprocess.Popen(cgroup.wrap([TORCH_PYTHONS["debian"], folder / "train.py"]))
            eventually(lambda: prometheus.query(WARNED), "the alarm", timeout=900)
            return View(prometheus, "job", (start, time.time() + 120), owner="team-a")


def main(folder):
    view = alarmed_job(folder)
    del view.picked["cgroup"]  # a long path
    with drawing.screen(folder) as screen:
        assert not screen.blank(view) & set(list(view.panels)[:10]), "a panel is blank"
        screen.draw(view, WIDTH)
        screen.browser.resize(WIDTH, drawing.bottom_of(view.panels["Memory against the limit"]))
        shot = screen.browser.driver.get_screenshot_as_png()
    small = subprocess.check_output(["pngquant", "--nofs", "--strip", "128", "-"], input=shot)
    (ROOT / "docs" / "dashboard.png").write_bytes(small)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
