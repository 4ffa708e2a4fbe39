"""The grid paper's Table 1, and detection by the size of the attack, on our simulation.

python -m benchmarks.grid [--buses FILE --branches FILE --open 20-48] [--load FILE] [--seeds 5]
"""

import argparse
import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl

import offnominal
from offnominal.config import Choices, Config
from offnominal.detectors.protocol import EXPECTED, OBSERVED, judge
from offnominal.evaluate.measures import Confusion, delays, false_events
from offnominal.plants.grid import Grid, attacks, demand, network, rules
from offnominal.plants.grid.dynamics import CYCLE
from offnominal.plants.grid.simulation import CYCLES_A_DAY

SIZES = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
TRAINING_DAYS = 3
# Each run's kinds of attack, sizes and days. They follow training, and each seed has its own days of the load file.
RUNS = {
    "coordinated": (["coordinated"], [1], 0.5),
    "uncovered": (["uncovered"], [1], 0.5),
    "sizes": (attacks.KINDS, SIZES, 1),
    "normal": ([], [], 1),
}


def configs(plant, seed):
    tables = {model.upper(): rules.NEURAL | {"model": model, "seed": seed} for model in ("ae", "vae", "vae-lstm")}
    tables["PC-VAE-LSTM"] = rules.NEURAL | {"model": "pc-vae-lstm", "seed": seed} | rules.physics(plant)
    tables |= {"invariant": {"kind": "invariant"} | rules.all_rules(plant), "learned": {"kind": "learned"}}
    tables["limit rules"] = {"kind": "invariant", "rules": rules.LIMITS}
    texts = {name: rules.config(only=table) for name, table in tables.items()}
    return texts | {"fused": rules.fused_config(plant, seed)}


def simulate(grid, seed):
    day = seed * (TRAINING_DAYS + sum(days for *_, days in RUNS.values()))
    train, runs = grid.run(TRAINING_DAYS * CYCLES_A_DAY, seed, day=day), {}
    day += TRAINING_DAYS
    for name, (kinds, sizes, days) in RUNS.items():
        cycles = round(days * CYCLES_A_DAY)
        plan = attacks.campaign(cycles, kinds, sizes) if kinds else []
        truth = np.zeros(cycles, bool)
        for attack in plan:
            truth[attack.first : attack.first + attacks.LENGTH] = True
        runs[name] = grid.run(cycles, seed, plan, day), plan, truth
        day += days
    return train, runs


def reconstruction_error(model, train, result):
    """The mean squared gap between observed and expected, in each tag's variance, over six normal hours."""
    detector = list(model.detectors.values())[-1]
    bands = judge(detector, result.replay(result.scores["time"][0], None)[1].cut(0, CYCLES_A_DAY // 4)).bands
    return np.nanmean(((bands[..., OBSERVED] - bands[..., EXPECTED]) / train[detector.subjects].std().row(0)) ** 2)


def measure(config, train, runs):
    """One row of figures, and whether each attack of the run of sizes was caught."""
    model = offnominal.fit(train, Config(Choices.model_validate(tomllib.loads(config))))
    results = {name: model.detect(frame) for name, (frame, *_) in runs.items()}
    marks = {name: (runs[name][2], result.scores["alarm"].to_numpy()) for name, result in results.items()}
    counts = Confusion.of(*marks["coordinated"])
    waits = delays(*marks["coordinated"])
    figures = {
        "accuracy": (counts.tp + counts.tn) / sum(counts),
        "precision": counts.precision,
        "recall": counts.recall,
        "F1": counts.f1,
        "reconstruction error": reconstruction_error(model, train, results["normal"]),
        "delay (s)": CYCLE * np.nan_to_num(waits, nan=attacks.LENGTH).mean(),
        "F1 without cover": Confusion.of(*marks["uncovered"]).f1,
        "F1 all sizes": Confusion.of(*marks["sizes"]).f1,
        "false events a day": false_events(*marks["normal"]),
    }
    return figures, zip(runs["sizes"][1], np.isfinite(delays(*marks["sizes"])).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--buses", "--branches", "--load"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--open", action="append", default=[])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", metavar="DETECTOR")
    given = parser.parse_args()
    grid = Grid(
        network.read_network(given.buses, given.branches, given.open) if given.buses else network.lumped(),
        demand.read_profile([given.load]) if given.load else demand.daily_profile(),
    )
    rows, catches = [], []
    for seed in range(given.seeds):
        train, runs = simulate(grid, seed)
        for name, config in configs(grid.network, seed).items():
            if given.only and name not in given.only:
                continue
            figures, caught = measure(config, train, runs)
            rows.append({"detector": name, "seed": seed} | figures)
            print(rows[-1], file=sys.stderr)
            catches += [{"detector": name, "kind": a.kind, "size": a.size, "caught": hit} for a, hit in caught]
    show(pl.DataFrame(rows), pl.DataFrame(catches))


def show(table, caught):
    figures = pl.exclude("detector", "seed")
    with_prior, without = (table.filter(detector=name).select(figures) for name in ("PC-VAE-LSTM", "VAE-LSTM"))
    if len(with_prior) == len(without) > 0:
        gain = (with_prior - without).with_columns(detector=pl.lit("with the prior less without"))
        table = pl.concat([table, gain], how="diagonal_relaxed")
    summary = table.group_by("detector", maintain_order=True)
    columns = [
        pl.format("{} ± {}", pl.mean(name).round(3), pl.std(name).fill_null(0).round(3)).alias(name)
        for name in with_prior.columns
    ]
    with pl.Config(tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=250, float_precision=2):
        print(summary.agg(columns))
        print(caught.pivot("size", index="detector", values="caught", aggregate_function="mean"))
        print(caught.filter(size=1).pivot("kind", index="detector", values="caught", aggregate_function="mean"))
        print(caught.filter(detector="fused").pivot("size", index="kind", values="caught", aggregate_function="mean"))


if __name__ == "__main__":
    main()
