"""Whole commands, from the start of the process, beside the script that a PyOD user would write."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.plants import wide_plant
from benchmarks.timing import Race

PEER = "a pandas and PyOD IForest script, with no report"
FIT = """
import joblib, pandas, pyod.models.iforest
train = pandas.read_csv("train.csv", index_col=0, parse_dates=True)
joblib.dump(pyod.models.iforest.IForest(random_state=0).fit(train), "peer.model")
"""
DETECT = """
import joblib, pandas
run = pandas.read_csv("run.csv", index_col=0, parse_dates=True)
pandas.DataFrame({"score": joblib.load("peer.model").decision_function(run)}, run.index).to_parquet("peer.parquet")
"""
BOTH = ["fit", "train.csv", "-o", "plant.model"], ["detect", "plant.model", "run.csv"]


def python(folder, *commands, cold=False):
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        for words in commands:
            subprocess.run([sys.executable, *words], cwd=folder, env=variables, check=True, capture_output=True)


def command(folder, *commands, cold=False):
    python(folder, *(["-m", "offnominal", *words] for words in commands), cold=cold)


def races():
    with tempfile.TemporaryDirectory() as folder:
        ours = partial(command, folder)
        yield Race("`--help`", partial(ours, ["--help"]))
        for rows, tags in ((280_000, 86), (9000, 40)):
            wide_plant(rows, tags).write_csv(Path(folder, "train.csv"), float_precision=3)
            wide_plant(rows // 2, tags, rows, rows // 10).write_csv(Path(folder, "run.csv"), float_precision=3)
            work = f"`fit` on {rows:,} rows of {tags} tags, `detect` on half as many"
            yield Race(work, partial(ours, *BOTH), PEER, partial(python, folder, ["-c", FIT], ["-c", DETECT]))
        yield Race("the same, the first time after installing", partial(ours, *BOTH, cold=True), once=True)
        yield Race("`explain`, all six methods", partial(ours, ["explain", "plant.model", "run.csv"]))
        yield Race("`demo`", partial(ours, ["demo"]))
        yield Race("`demo`, the first time after installing", partial(ours, ["demo"], cold=True), once=True)
