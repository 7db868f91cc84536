"""Asks Prometheus what Grafana would ask it for a dashboard."""

import json
import re
import time

from stack import DASHBOARDS

NAMES = ("fleet", "job")
BEFORE, AFTER = 300, 120  # the time range, in seconds around now
BUILT_IN = {"__rate_interval": "1m"}


def load(name):
    return json.loads((DASHBOARDS / f"{name}.json").read_text())


def key_of(panel, target):
    return panel["title"], target.get("legendFormat", target["refId"])


def _quoted(text):
    return text.replace("\\", "\\\\").replace('"', '\\"')


def _as_regex(text):
    return re.sub(r"[\\$^*{}\[\]+?.()|]", r"\\\g<0>", text)


class View:
    """A dashboard with these variables chosen and the others at their defaults.

    `span` is the time range, as Unix times. By default it lies around now.
    """

    def __init__(self, prometheus, name, span=None, **chosen):
        self.prometheus, self.board = prometheus, (board := load(name))
        self.panels = {panel["title"]: panel for panel in board["panels"]}
        self.now = time.time()
        ahead = AFTER if board["time"]["to"].startswith("now+") else 0
        self.start, self.end = span or (self.now - BEFORE, self.now + ahead)
        seconds = round(self.end - self.start)
        self.values = BUILT_IN | {"__range": f"{seconds}s", "__range_s": str(seconds)}
        self.picked = {}
        self.options = {}
        for variable in board["templating"]["list"]:
            if variable["type"] == "query":
                self._choose(variable, chosen.get(variable["name"]))
        assert set(chosen) <= set(self.options), f"{name} lacks some of {chosen}"
        self.results = {
            key_of(panel, target): self._run(target)
            for panel in board["panels"]
            for target in panel["targets"]
        }
        assert len(self.results) == sum(len(panel["targets"]) for panel in board["panels"])
        self.annotations = [self._run(query) for query in board["annotations"]["list"]]

    def _fill(self, text):
        def value(found):
            return self.values[found[1]] if found[1] else _as_regex(self.picked[found[2]])

        return re.sub(r"\$([a-z_]+)|\$\{(\w+):regex\}", value, text)

    def _run(self, target):
        expression = self._fill(target["expr"])
        if target.get("instant"):
            return self.prometheus.query(expression, time=self.end)
        span = {"start": self.start, "end": self.end, "step": 1}
        return self.prometheus.api("query_range", query=expression, **span)["result"]

    def _options_of(self, variable):
        query = self._fill(variable["query"])
        if found := re.fullmatch(r"label_values\((.+), (\w+)\)", query):
            span = {"match[]": found[1], "start": self.start, "end": self.end}
            return self.prometheus.api(f"label/{found[2]}/values", **span)
        rows = self.prometheus.query(re.fullmatch(r"query_result\((.+)\)", query)[1], time=self.end)
        text = "\n".join(f'{k}="{v}"' for row in rows for k, v in row["metric"].items())
        return re.findall(variable["regex"].strip("/"), text)

    def _choose(self, variable, value):
        name = variable["name"]
        options = self.options[name] = self._options_of(variable)
        if variable["includeAll"] and value in (None, "All"):
            self.picked[name], self.values[name] = "All", variable["allValue"]
            return
        assert value is None or value in options, f"{name} offers {options}, not {value}"
        value = self.picked[name] = value or next(iter(options), "")
        self.values[name] = _quoted(_as_regex(value) if variable["multi"] else value)

    def rows(self, title, key="A"):
        """An instant query's result, as a table shows it."""
        return [r["metric"] | {"Value": float(r["value"][1])} for r in self.results[title, key]]

    def line(self, title, legend):
        (series,) = self.results[title, legend]
        return [(at, float(value)) for at, value in series["values"]]


def follow(panel, row):
    """The dashboard and the variables that a click on a table's row leads to."""
    (url,) = [
        link["url"]
        for override in panel["fieldConfig"]["overrides"]
        for setting in override["properties"]
        if setting["id"] == "links"
        for link in setting["value"]
    ]
    label_of = {v: k for k, v in panel["transformations"][-1]["options"]["renameByName"].items()}
    (name,) = [name for name in NAMES if url.startswith(f"/d/{load(name)['uid']}?")]
    pairs = re.findall(r"var-(\w+)=\$\{__data\.fields\.(\w+):percentencode\}", url)
    return name, {variable: row[label_of.get(column, column)] for variable, column in pairs}
