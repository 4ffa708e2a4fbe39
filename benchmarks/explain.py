"""How often SHAP and LIME rank a faulty tag first:  python -m benchmarks.explain [TEP_TRAIN.parquet] [--cases N]

Each case puts one simulated fault into one tag of healthy data that the model was not fitted on.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import offnominal
from offnominal.evaluate.faults import FAULTS, inject, noise_deviation
from offnominal.explain import explain
from offnominal.plants import boiler

FAULT_ROWS = 120


def rank_first(model, healthy, rows, cases, seed):
    rng, tally = np.random.default_rng(seed), Counter()
    for case in range(cases):
        fault, tag = FAULTS[case % 5], str(rng.choice(model.tags))
        run = healthy.slice(rng.integers(len(healthy) - rows + 1), rows)
        first, readings = rows - FAULT_ROWS, run[tag].to_numpy()
        size = noise_deviation(readings) * 2 ** rng.uniform(1.5, 4.5) * rng.choice([-1, 1])
        result = model.detect(run.with_columns(pl.Series(tag, inject(readings, fault, first, rows, size, case))))
        event = next((event for event in result.alarms if event.start >= run["time"][first]), None)
        if event is None or model.detect(run).scores["alarm"][first:].any():
            continue
        methods = explain(result, event=event.id, methods=["shap", "lime"]).methods
        named = {method: next(iter(found["weights"])) for method, found in methods.items()}
        tally.update(
            ["caught", *(who for who, name in (named | {"report": event.suspects[0].tag}).items() if name == tag)]
        )
    return tally


def plants(tep):
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "plant.toml")).write_text(boiler.CONFIG)
        yield "boiler", offnominal.fit(boiler.simulate(43_200, 0), config), boiler.simulate(21_600, 1), 600
    if tep:
        frame = pl.read_parquet(tep)
        yield "Tennessee Eastman", offnominal.fit(frame[:-400]), frame[-400:], 300


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tep", nargs="?")
    parser.add_argument("--cases", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Plant | Caught | SHAP | LIME | The report's first suspect |\n|---|--:|--:|--:|--:|")
    for name, *plant in plants(options.tep):
        tally = rank_first(*plant, options.cases, options.seed)
        shares = " | ".join(f"{tally[who] / tally['caught']:.0%}" for who in ("shap", "lime", "report"))
        print(f"| {name} | {tally['caught']} of {options.cases} | {shares} |", flush=True)
