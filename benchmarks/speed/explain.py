"""LIME beside the `lime` package at 5,000 samples (its set-up is not timed), and all six methods on one event."""

from functools import partial

import numpy as np
import polars as pl
from lime.lime_tabular import LimeTabularExplainer

import offnominal
from benchmarks.timing import Race
from offnominal.explain import explain
from offnominal.explain.lime import lime


def known(x):
    return 5 * x[:, 0] - 3 * x[:, 1] + x[:, 2] ** 3 / 2 + 0.2 * x[:, 3]


def wide_event():
    """86 tags that follow 8 loads. Twelve drift apart for 64 rows, so that the event's last row is its worst."""
    rng, rows = np.random.default_rng(0), 12_000
    loads = np.column_stack([np.convolve(rng.normal(size=rows), np.hanning(60), "same") for _ in range(8)])
    values = loads @ rng.normal(size=(8, 86)) + rng.normal(size=(rows, 86))
    values[11_000:11_064, :12] += np.linspace(8, 30, 64)[:, None]
    time = np.datetime64("2024-01-01", "us") + np.arange(rows) * np.timedelta64(1, "s")
    frame = pl.DataFrame({"time": time} | {f"T{tag:02}": values[:, tag] for tag in range(86)})
    return offnominal.fit(frame[:10_000]), frame[10_000:], frame["time"][11_063]


def races():
    model, run, last = wide_event()
    yield Race("All six explainers, 64 rows of 86 tags, 12 suspects", partial(explain, model, run, at=last))
    for tags in (4, 10, 50):
        background = np.random.default_rng(0).normal(size=(2000, tags))
        point = np.r_[1.5, 1.2, -1.4, np.full(tags - 3, 0.3)]
        peer = LimeTabularExplainer(background, mode="regression", random_state=0)
        theirs = partial(peer.explain_instance, point, known, num_features=tags)
        yield Race(f"LIME, {tags} tags", partial(lime, known, point, background), "lime", theirs)
