"""PyOD and river on the data and measures of `benchmarks.corpus`:  python -m benchmarks.peers FOLDER"""

import sys
import warnings

import numpy as np
import polars as pl
from pyod.models.auto_encoder import AutoEncoder
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from river.anomaly import HalfSpaceTrees

from benchmarks.corpus import MEASURES, judge, show


class Streaming:
    """river's half-space trees with PyOD's verbs. They go on learning from each row that they have scored."""

    def fit(self, rows):
        self.trees = HalfSpaceTrees(limits=dict(enumerate(zip(rows.min(axis=0) - 1, rows.max(axis=0) + 1))), seed=0)
        self.decision_function(rows)
        return self

    def decision_function(self, rows):
        scores = []
        for row in map(dict, map(enumerate, rows.tolist())):
            scores.append(self.trees.score_one(row))
            self.trees.learn_one(row)
        return np.array(scores)


def peer(make, own_limit=False):
    def fit(train):
        train = train.drop("time").cast(pl.Float64).fill_nan(None)
        centre, spread = np.nan_to_num(train.mean().to_numpy()), np.nan_to_num(train.std().to_numpy())

        def standardised(frame):
            values = frame[train.columns].cast(pl.Float64).fill_nan(None).fill_null(strategy="forward").to_numpy()
            return np.nan_to_num((values - centre) / np.where(spread > 1e-9, spread, 1))

        rows, split = standardised(train), len(train) * 3 // 4
        detector = make().fit(rows[:split])
        limit = detector.threshold_ if own_limit else detector.decision_function(rows[split:]).max()

        def detect(run):
            score = detector.decision_function(standardised(run))
            return score, score > limit, []

        return detect

    return fit


PEERS = {
    "always in alarm": lambda train: lambda run: (np.ones(len(run)), np.ones(len(run), bool), []),
    "PyOD KNN": peer(KNN),
    "PyOD IForest": peer(lambda: IForest(random_state=0)),
    "PyOD IForest, with its own limit": peer(lambda: IForest(random_state=0), own_limit=True),
    "river HalfSpaceTrees": peer(Streaming),
    "PyOD AutoEncoder": peer(lambda: AutoEncoder(verbose=0)),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Mean of empty slice")  # no peer names a suspect
    show("Detector", ((name, judge(sys.argv[1], fit)["mean"][:4]) for name, fit in PEERS.items()), MEASURES[:4])
