"""Detection on labelled public data:  python -m benchmarks.corpus FOLDER [KIND | hardships]

FOLDER holds SET/GROUP/train.parquet, and beside it runs NAME.parquet with labels NAME.events.csv (start, end, tags).
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import offnominal
from offnominal.config import Choices, Config
from offnominal.evaluate.measures import Confusion, average_precision, batadal_score, delays

MEASURES = ("AP", "F1", "FAR", "Caught", "S", "Blamed")


def holed(frame):
    random = np.random.default_rng(len(frame))
    return frame.with_columns(
        pl.when(pl.Series(random.random(len(frame)) >= 0.2)).then(tag).alias(tag) for tag in frame.columns[1:]
    )


def dirtied(frame):
    """Half a percent of the rows each: spikes, dropouts to zero, a fault in one tag, and a shutdown."""
    random, values = np.random.default_rng(len(frame)), frame.drop("time").to_numpy().astype(float)
    (rows, tags), count, spread = values.shape, max(len(frame) // 200, 1), np.nanstd(values, axis=0)
    for dirt in (lambda usual, size: usual + 20 * size, lambda usual, size: 0):
        where = random.integers(rows, size=count), random.integers(tags, size=count)
        values[where] = dirt(values[where], spread[where[1]])
    values[rows // 3 : rows // 3 + count, spread.argmax()] += 8 * spread.max()
    values[rows * 2 // 3 : rows * 2 // 3 + count] = 0
    return frame.with_columns(pl.DataFrame(values, frame.columns[1:], orient="row"))


def as_it_is(frame):
    return frame


HARDSHIPS = {  # what is done to the training, and to each run
    "none": (as_it_is, as_it_is),
    "20% of the runs' readings missing": (as_it_is, holed),
    "20% of all readings missing": (holed, holed),
    "2% of training dirty": (dirtied, as_it_is),
    "only the last half of training": (lambda frame: frame[len(frame) // 2 :], as_it_is),
}


def ours(kind="learned", hardship="none"):
    """A contender: given training, it returns what gives a run's scores, alarms and events."""
    on_train, on_run = HARDSHIPS[hardship]

    def fit(train):
        model = offnominal.fit(on_train(train), Config(Choices(detectors={kind: {"kind": kind}})))

        def detect(run):
            result = model.detect(on_run(run))
            scores = result.scores.with_columns(pl.col("time").cast(run["time"].dtype))
            rows = run.select("time").join(scores, on="time", how="left", maintain_order="left")
            return rows["score"].to_numpy(), rows["alarm"].fill_null(False).to_numpy(), result.alarms

        return detect

    return fit


def judge_run(detect, run, labels):
    """Each row's truth, score and alarm; and for each caught event with known tags, whether one of them led."""
    score, alarm, events = detect(run)
    truth, blamed = np.zeros(len(run), bool), []
    for start, end, tags in pl.read_csv(labels, try_parse_dates=True).rows():
        truth |= (inside := run["time"].is_between(start, end).to_numpy())
        if tags and events and alarm[inside].any():
            first = next(event for event in events if event.start <= end and (event.end or end) >= start)
            blamed.append(first.suspects[0].tag in tags.split("|"))
    return truth, score, alarm, blamed


def judge_set(folder, fit):
    runs = []
    for train in sorted(folder.glob("*/train.parquet")):
        detect = fit(pl.read_parquet(train))
        for labels in sorted(train.parent.glob("*.events.csv")):
            run = pl.read_parquet(labels.with_name(labels.name.replace(".events.csv", ".parquet")))
            runs.append(judge_run(detect, run, labels))
    truths, scores, alarms, blamed = zip(*runs)
    counts = Confusion.of(np.concatenate(truths), np.concatenate(alarms))
    truth, alarm = (np.concatenate([np.append(own, False) for own in rows]) for rows in (truths, alarms))
    return (
        np.mean(list(map(average_precision, truths, scores))),
        counts.f1,
        counts.false_alarm_rate,
        np.isfinite(delays(truth, alarm)).mean(),
        batadal_score(truth, alarm, counts),
        np.concatenate(blamed).mean() if any(blamed) else np.nan,
    )


def judge(corpus, fit):
    sets = sorted({train.parents[1] for train in Path(corpus).glob("*/*/train.parquet")})
    table = {folder.name: judge_set(folder, fit) for folder in sets}
    return table | {"mean": np.nanmean(list(table.values()), axis=0)}


def show(heading, rows, measures=MEASURES):
    print(f"| {heading} | {' | '.join(measures)} |\n|---|{'--:|' * len(measures)}")
    for name, figures in rows:
        print(f"| {name} | {' | '.join(f'{figure:.3f}'.replace('nan', '') for figure in figures)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[2:] == ["hardships"]:
        show("Hardship", ((name, judge(sys.argv[1], ours(hardship=name))["mean"]) for name in HARDSHIPS))
    else:
        show("Set", judge(sys.argv[1], ours(*sys.argv[2:])).items())
