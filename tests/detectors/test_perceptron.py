import numpy as np
import pytest

from offnominal.detectors.perceptron import Perceptron


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_learns_a_curve_in_plant_units_and_knows_its_slopes(solver):
    inputs = np.random.default_rng(0).uniform([990, -1, 5], [1010, 1, 5], (600, 3))
    outputs = np.column_stack([(inputs[:, 0] - 1000) ** 2, 1e-3 * np.sin(2 * inputs[:, 1])])
    network = Perceptron.fit(inputs, outputs, (12, 8), solver)
    assert ((network.predict(inputs) - outputs).std(axis=0) < 0.1 * outputs.std(axis=0)).all()
    steps = 1e-4 * np.eye(3)
    slopes = (network.predict(inputs[0] + steps) - network.predict(inputs[0] - steps)).T / 2e-4
    assert network.jacobian(inputs[:2])[0] == pytest.approx(slopes, rel=1e-4, abs=1e-8)
