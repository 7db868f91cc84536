"""Scores `oomcast forecast` on simulated curves of the shapes that are hardest to forecast.

Usage: PYTHONPATH=tests:scripts python3 tests/evaluation/shapes.py [SEEDS]
The curves are simulated, and no job ran.
"""

import json
import math
import random
import statistics
import subprocess
import sys
from itertools import accumulate

from harness import OOMCAST
from long.score import Moment, judge, straight_line

GIB = 1 << 30


def doubling(rng, count):
    """Jumps that grow and come ever more rarely, as when a dict doubles, beside a steady leak."""
    factor, phase, steady = rng.choice((2, 2, 1.5, 1.25)), rng.random(), rng.uniform(0, 0.7)
    shares = [(i + 1) / count for i in range(count)]
    tables = [factor ** (math.floor(math.log(x, factor) + phase) - phase) for x in shares]
    curve = [steady * x + (1 - steady) * table for x, table in zip(shares, tables, strict=True)]
    return curve, rng.choice((0, 0.002, 0.01))


def slowing(rng, count):
    power, scale = rng.uniform(0.3, 0.75), rng.choice((5, 20, 100))
    root = [(i / count) ** power for i in range(count)]
    logarithm = [math.log1p(scale * i / count) / math.log1p(scale) for i in range(count)]
    return rng.choice((root, logarithm)), rng.choice((0.002, 0.01, 0.03))


def uneven_steps(rng, count):
    steps, regularity = rng.choice((10, 20, 40)), rng.choice((1, 2, 5))
    curve, level, due = [], 0, 0
    for i in range(count):
        while i >= due:
            level += rng.lognormvariate(0, 0.7)
            due += rng.gammavariate(regularity, count / steps / regularity)
        curve.append(level)
    return [value / level for value in curve], rng.choice((0, 0.002, 0.01))


def heavy_noise(rng, count):
    return [i / count for i in range(count)], rng.uniform(0.05, 0.25)


SHAPES = {shape.__name__: shape for shape in (doubling, slowing, uneven_steps, heavy_noise)}


def draw(shape, seed):
    """(seconds, bytes) rows: start-up, then the shape with noise that is correlated in time."""
    rng = random.Random(f"{shape}/{seed}")
    count, interval = rng.choice((150, 300, 600)), rng.choice((15, 30, 60))
    curve, noise = SHAPES[shape](rng, count)
    base = rng.uniform(2, 12) * GIB
    growth, memory, start_up = base * rng.uniform(0.15, 1.5), rng.choice((0, 0.5, 0.9)), 4
    rows, error = [], 0
    for i, value in enumerate(curve):
        error = memory * error + math.sqrt(1 - memory**2) * rng.gauss(0, noise)
        rows.append(
            (i * interval, int(base * min(1, (i + 1) / start_up) + growth * (value + error)))
        )
    return rows


def kills_of(rows):
    """(rows before the kill, its time, limit) for limits that the highs approach gradually."""
    highs = list(accumulate((used for _, used in rows), max))
    first = highs[len(rows) // 20]
    for share in (0.5, 0.8):
        limit = int(first + share * (highs[-1] - first))
        end = next(i for i, high in enumerate(highs) if high >= limit)
        if end >= 60 and limit - highs[end - 1] <= 0.2 * (highs[end - 1] - first):
            yield rows[:end], rows[end][0], limit


def forecast(rows, limit):
    text = "seconds,bytes\n" + "".join(f"{t},{used}\n" for t, used in rows)
    command = [OOMCAST, "forecast", "/dev/stdin", "--limit", str(limit), "--each"]
    lines = subprocess.check_output(command, input=text, text=True).splitlines()
    answers = zip(rows, map(json.loads, lines), strict=True)
    return [Moment(t, used, said["seconds_to_kill"], said["alarm"]) for (t, used), said in answers]


def score_shape(shape, seeds):
    """The kills, the mean error of oomcast and of the line, and the share warned in time."""
    scores = []
    for seed in range(seeds):
        for rows, kill, limit in kills_of(draw(shape, seed)):
            moments = forecast(rows, limit)
            ours = judge(moments, True, kill)
            line = judge(straight_line(moments, limit, kill, window=3600), True, kill)
            scores.append((ours.error, line.error, ours.lead_seconds >= min(kill / 10, 3600)))
    return len(scores), *map(statistics.fmean, zip(*scores, strict=True))


if __name__ == "__main__":
    print("| shape | kills | error | line's error | warned in time |\n|---|---|---|---|---|")
    for name in SHAPES:
        kills, *shares = score_shape(name, int(sys.argv[1]) if sys.argv[1:] else 40)
        print(f"| {name} | {kills} | " + " | ".join(f"{share:.0%}" for share in shares) + " |")
