"""VUS-PR beside its authors' package (pip install --no-deps vus), and average precision beside scikit-learn."""

from functools import partial

import numpy as np
from sklearn.metrics import average_precision_score
from vus.utils.metrics import metricor

from benchmarks.timing import Race
from offnominal.evaluate.measures import average_precision
from offnominal.evaluate.ranges import vus_pr


def labelled(rows):
    truth = np.arange(rows) % 2000 >= 1850
    return truth, truth + np.random.default_rng(0).normal(size=rows)


def races():
    truth, score = labelled(20_000)
    theirs = partial(metricor().RangeAUC_volume_opt, truth.astype(int), score, 100)
    assert abs(theirs()[-1] - vus_pr(truth, score, 100)) < 1e-6
    yield Race("VUS-PR, 20,000 rows, window 100", partial(vus_pr, truth, score, 100), "vus", theirs)
    truth, score = labelled(1_000_000)
    theirs = partial(average_precision_score, truth, score)
    yield Race("Average precision, 1,000,000 rows", partial(average_precision, truth, score), "scikit-learn", theirs)
