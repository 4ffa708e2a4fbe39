"""The default detector beside PyOD's isolation forest and river's half-space trees."""

from datetime import timedelta
from itertools import count

from pyod.models.iforest import IForest
from river.anomaly import HalfSpaceTrees

import offnominal
from benchmarks.synthetic import linked_plant
from benchmarks.timing import Race

PUSHES = 5000


def batch_race(rows, tags, scored):
    train, run = linked_plant(rows, 0, tags)[0], linked_plant(scored, 1, tags)[0]
    fitted, judged = train.drop("time").to_numpy(), run.drop("time").to_numpy()
    return Race(
        f"`learned`: fit on {rows:,} rows of {tags} tags, score {scored:,}",
        lambda: offnominal.fit(train).detect(run),
        "PyOD IForest",
        lambda: IForest(random_state=0).fit(fitted).decision_function(judged),
    )


def push_race(tags):
    run = linked_plant(PUSHES, 1, tags)[0]
    rows, monitor = run.drop("time").to_dicts(), offnominal.fit(linked_plant(20_000, 0, tags)[0]).monitor()
    trees = HalfSpaceTrees(limits={tag: (run[tag].min(), run[tag].max()) for tag in rows[0]}, seed=0)
    first = run["time"][0]
    times = (first + timedelta(seconds=second) for second in count())

    def ours():
        for row in rows:
            monitor.push(next(times), row)

    def peer():
        for row in rows:
            trees.score_one(row)
            trees.learn_one(row)

    return Race(f"`monitor.push`: {PUSHES:,} rows of {tags} tags, one by one", ours, "river HalfSpaceTrees", peer)


def races():
    yield batch_race(280_800, 86, 54_000)
    yield batch_race(3000, 12, 3000)
    yield push_race(86)
    yield push_race(8)
