"""Write stand-ins for HAI 23.05's files, from the simulated boiler:  python examples/hai/simulate.py FOLDER"""

import sys
from datetime import datetime
from pathlib import Path

import polars as pl

from offnominal.plants import boiler

TEST_START = datetime(2022, 8, 12, 16, 0, 1)


def write(folder, train_seconds=86_400):
    faults = boiler.attacks(0)
    test = boiler.simulate(boiler.ATTACK_SECONDS, 1, faults, TEST_START)
    attacked = [pl.col("time").is_between(start, end) for start, end, *_ in boiler.labels(faults, TEST_START).rows()]
    files = {
        "hai-train1.csv": boiler.simulate(train_seconds, 0, start=datetime(2022, 8, 4, 18)),
        "hai-test1.csv": test,
        "label-test1.csv": test.select("time", label=pl.any_horizontal(attacked).cast(pl.Int8)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in files.items():
        renamed = frame.rename({"time": "timestamp"} | {tag: f"P1_{tag}" for tag in boiler.TAGS}, strict=False)
        renamed.write_csv(folder / name, datetime_format="%Y-%m-%d %H:%M:%S")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
