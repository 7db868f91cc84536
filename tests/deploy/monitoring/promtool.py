"""Writes and runs promtool's unit tests on the shipped rules."""

import json
import subprocess
import tempfile

import yaml
from stack import DASHBOARDS, program


def selector(name, labels):
    return name + "{" + ",".join(f"{k}={json.dumps(str(v))}" for k, v in labels.items()) + "}"


class Case:
    """Times are numbers of scrapes, which are minutes unless `scrape` gives other seconds."""

    def __init__(self, minutes, scrape=60, evaluation=60):
        self.minutes, self.scrape, self.evaluation = minutes, scrape, evaluation
        self.series, self.expressions, self.alerts = {}, [], []

    def put(self, name, labels, minute, value):
        self.series.setdefault(selector(name, labels), {})[minute] = value

    def get(self, name, labels, minute, default):
        return self.series.get(selector(name, labels), {}).get(minute, default)

    def add(self, name, labels, value):
        """`value` is a number, or a function of the minute that gives None for no sample."""
        for minute in range(self.minutes + 1):
            now = value(minute) if callable(value) else value
            if now is not None:
                self.put(name, labels, minute, now)

    def expect(self, expression, samples, minute=None):
        """`samples` are all the (labels, value) that the expression gives."""
        self.expressions.append(
            {
                "expr": expression,
                "eval_time": self._time(self.minutes if minute is None else minute),
                "exp_samples": [{"labels": selector("", k), "value": v} for k, v in samples],
            }
        )

    def fired(self, *alerts, until=None):
        """These (name, severity), and no others, have fired so far, each with one set of labels."""
        firing = 'count_over_time(ALERTS{alertstate="firing"}[1d])'
        samples = [({"alertname": name, "severity": severity}, 1) for name, severity in alerts]
        self.expect(f"count by (alertname, severity) ({firing})", samples, until)

    def firing(self, minute, *alerts):
        """These (name, severity), and no others, fire at this minute."""
        samples = [({"alertname": name, "severity": severity}, 1) for name, severity in alerts]
        self.expect('count by (alertname, severity) (ALERTS{alertstate="firing"})', samples, minute)

    def says(self, minute, name, *alerts):
        """The alerts of this name that fire at this minute, as (labels, summary, description)."""
        runbook = f"docs/alerts.md#{name.lower()}"
        expected = [
            {
                "exp_labels": labels,
                "exp_annotations": {"summary": s, "description": d, "runbook_url": runbook},
            }
            for labels, s, d in alerts
        ]
        self.alerts.append(
            {"eval_time": self._time(minute), "alertname": name, "exp_alerts": expected}
        )

    def _time(self, scrapes):
        return f"{round(scrapes * self.scrape)}s"

    def _values(self, samples):
        """A series that leaves a scrape is marked stale, as Prometheus marks it."""
        return " ".join(
            f"{samples[m]:.6f}" if m in samples else "stale" if m - 1 in samples else "_"
            for m in range(self.minutes + 1)
        )

    def run(self, rules="alerts.yaml"):
        """`rules` is a file in dashboards/, or an absolute path."""
        assert self.expressions or self.alerts
        test = {
            "interval": f"{self.scrape}s",
            "input_series": [
                {"series": name, "values": self._values(samples)}
                for name, samples in self.series.items()
            ],
            "promql_expr_test": self.expressions,
            "alert_rule_test": self.alerts,
        }
        path = DASHBOARDS / rules
        tests = {
            "rule_files": [str(path)],
            "evaluation_interval": f"{self.evaluation}s",  # promtool ignores a group's own interval
            "group_eval_order": [g["name"] for g in yaml.safe_load(path.read_text())["groups"]],
            "tests": [test],
        }
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            json.dump(tests, file)
            file.flush()
            command = [program("promtool"), "test", "rules", file.name]
            result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
