import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from offnominal.conformance import normal_plant
from offnominal.sklearn import Offnominal
from tests.samples import faulty_plant, plant_model

TRAIN, TEST = normal_plant(3000, 0).drop("time"), faulty_plant().drop("time")


def test_it_gives_the_models_scores_with_scikit_learns_signs():
    estimator, scores = clone(Offnominal()).fit(TRAIN), plant_model().detect(faulty_plant()).scores
    assert estimator.model_.tags == ("amps", "flow", "level", "pressure")
    np.testing.assert_allclose(estimator.decision_function(TEST), 1 - scores["score"], atol=1e-3)
    assert (estimator.predict(TEST) == -1).tolist() == scores["alarm"].to_list()


def test_it_ends_a_pipeline_of_arrays():
    predicted = make_pipeline(StandardScaler(), Offnominal()).fit(TRAIN.to_numpy()).predict(TEST.to_numpy())
    assert (set(predicted[:300]), set(predicted[305:360])) == ({1}, {-1})


def test_other_columns_are_refused():
    with pytest.raises(ValueError, match="features"):
        Offnominal().fit(TRAIN.to_numpy()).predict(TEST.to_numpy()[:, :3])
