"""`log` on Loghub's HDFS and BGL samples:  python -m benchmarks.logs FOLDER

Each model is fitted on the normal part of the first half, and judges the second half with its labels stripped.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

import offnominal
from offnominal.config import Choices, Config
from offnominal.data.logs import read_logs


def config(**settings):
    return Config(Choices.model_validate({"detectors": {"log": {"kind": "log"} | settings}}))


def report(name, flagged, anomalous):
    hits = len(flagged & anomalous)
    f1 = 2 * hits / (len(flagged) + len(anomalous))
    print(f"{name}: F1 {f1:.3f} ({hits} of {len(anomalous)} caught, {len(flagged) - hits} false)")


def hdfs(folder):
    lines = pl.read_parquet(folder / "hdfs_events_2percent.parquet")
    bad = set(pl.read_parquet(folder / "hdfs_seqs_2percent.parquet").filter("anomaly")["seq_id"])
    lines = lines.with_columns(early=pl.int_range(pl.len()) < pl.len() // 2)
    blocks = lines["seq_id"].unique(maintain_order=True)
    halves = {
        "blocks": pl.col("seq_id").is_in(blocks.head(len(blocks) // 2).to_list()),
        "lines, each block going with its first": pl.col("early").first().over("seq_id"),
        "lines, cutting through blocks": pl.col("early"),
    }
    for name, first in halves.items():
        marked = lines.with_columns(first=first)
        train, test = marked.filter("first", ~pl.col("seq_id").is_in(bad)), marked.filter(~pl.col("first"))
        for patience in [None, "10min"] if name == "blocks" else [None]:
            result = offnominal.fit(logs=train, config=config(group_by="seq_id", patience=patience)).detect(logs=test)
            flagged = {key for event in result.events for key in event.keys}
            report(f"HDFS, halved by {name}, {patience=}", flagged, bad & set(test["seq_id"]))


def bgl(folder):
    labels, lines = zip(*(line.split(" ", 1) for line in (folder / "BGL_2k.log").read_text().splitlines()))
    half = len(lines) // 2
    with tempfile.TemporaryDirectory() as scratch:
        train, test = Path(scratch, "train.log"), Path(scratch, "test.log")
        train.write_text("\n".join(line for line, label in zip(lines[:half], labels) if label == "-"))
        test.write_text("\n".join(lines[half:]))
        scores = offnominal.fit(logs=train).detect(logs=test).scores
        judged = read_logs(test).join_asof(scores, on="time", strategy="forward")
    anomalous = {line for line, label in enumerate(labels[half:]) if label != "-"}
    report("BGL lines", set(judged["alarm"].arg_true()), anomalous)


if __name__ == "__main__":
    bgl(Path(sys.argv[1]))
    hdfs(Path(sys.argv[1]))
