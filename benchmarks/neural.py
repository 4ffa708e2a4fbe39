"""Average precision of the VAE-LSTM with its defaults:  python -m benchmarks.neural FOLDER

FOLDER holds SET/GROUP/train.parquet, and beside it runs NAME.parquet with labels NAME.events.csv (start, end).
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import offnominal
from offnominal.config import Choices, Config
from offnominal.evaluate.measures import Confusion, average_precision


def runs(folder):
    for train in sorted(folder.glob("*/train.parquet")):
        model = offnominal.fit(train, Config(Choices(detectors={"network": {"kind": "neural"}})))
        for labels in sorted(train.parent.glob("*.events.csv")):
            run = pl.read_parquet(labels.with_name(labels.name.replace(".events.csv", ".parquet")))
            scores = model.detect(run).scores.with_columns(pl.col("time").cast(run["time"].dtype))
            rows = run.select("time").join(scores, on="time", how="left", maintain_order="left")
            events = pl.read_csv(labels, try_parse_dates=True).select("start", "end").rows()
            truth = np.any([rows["time"].is_between(*event) for event in events], axis=0)
            alarm = rows["alarm"].fill_null(False).to_numpy()
            yield average_precision(truth, rows["score"].to_numpy()), Confusion.of(truth, alarm)


def main(corpus):
    print("| Set | AP | F1 | Normal rows in alarm |\n|---|--:|--:|--:|")
    table = []
    for folder in sorted({train.parents[1] for train in corpus.glob("*/*/train.parquet")}):
        precisions, counts = zip(*runs(folder))
        pooled = Confusion(*np.sum(counts, axis=0))
        table.append((np.mean(precisions), pooled.f1, pooled.false_alarm_rate))
        print("| {} | {:.3f} | {:.3f} | {:.3f} |".format(folder.name, *table[-1]), flush=True)
    print("| mean | {:.3f} | {:.3f} | {:.3f} |".format(*np.mean(table, axis=0)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
