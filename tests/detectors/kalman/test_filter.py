"""The textbook filter, with no guard, against independent oracles."""

import numpy as np
import pytest
from scipy import linalg, stats
from scipy.integrate import solve_ivp

from offnominal.detectors.kalman.filter import Filter
from offnominal.detectors.kalman.settings import KalmanSettings
from offnominal.detectors.kalman.system import System
from tests.detectors.kalman.plants import block, schema


def trace(settings, tags, mean, variance, process, noise, seconds=1):
    system = System.of(KalmanSettings(**settings), schema(tags, seconds))
    states = np.column_stack([mean, variance, process, variance]).astype(float)
    sensors = np.pad(np.array(noise, float)[:, None], [(0, 0), (0, 7)])
    filter = Filter(system=system, parameters=np.zeros(0), states=states, sensors=sensors)
    return filter.trace(filter.start(), block(tags))


@pytest.mark.parametrize("kind", ["kf", "ekf", "ukf"])
@pytest.mark.parametrize("table", ["updates", "derivatives"])
def test_a_linear_model_with_gaps_equals_one_dense_gaussian(kind, table):
    random, rows = np.random.default_rng(0), 30
    u, readings = random.normal(size=rows), random.normal(size=(rows, 2))
    readings[random.random((rows, 2)) < 0.3] = readings[10:15] = np.nan
    mean, variance, process, noise = [1, -2, 0], [2, 1, 3], [0.1, 0.02, 0.3], [0.2, 0.05]
    settings = {
        "filter": kind,
        table: {"a": "-0.5*a + 0.9*b", "b": "-0.7*a + 0.1*c + u", "c": "0.2*a - 0.9*c"},
        "measurements": {"y": "a + c/2", "z": "b - a + 2*u"},
    }
    got = trace(settings, {"u": u, "y": readings[:, 0], "z": readings[:, 1]}, mean, variance, process, noise, 3)

    moves = np.array([[-0.5, 0.9, 0, 0], [-0.7, 0, 0.1, 1], [0.2, 0, -0.9, 0], [0, 0, 0, 0]])
    moves = linalg.expm(3 * moves) if table == "derivatives" else moves
    unroll = np.linalg.inv(np.eye(3 * rows) - np.kron(np.eye(rows, k=-1), moves[:3, :3]))
    prior = unroll @ np.r_[mean, np.outer(u[:-1], moves[:3, 3]).ravel()]
    covariance = unroll @ np.diag(np.r_[variance, np.tile(process, rows - 1)]) @ unroll.T
    sense = np.kron(np.eye(rows), [[1, 0, 0.5], [-1, 1, 0]])
    errors = (readings - np.outer(u, [0, 2])).ravel() - sense @ prior
    joint = sense @ covariance @ sense.T + np.diag(np.tile(noise, rows))
    for row in range(rows):
        seen = np.flatnonzero(np.isfinite(errors[: 2 * row + 2]))
        posterior = prior + covariance @ sense[seen].T @ np.linalg.solve(joint[np.ix_(seen, seen)], errors[seen])
        np.testing.assert_allclose(got.means[row], posterior[3 * row : 3 * row + 3], rtol=0, atol=1e-8)
    likelihood = np.nansum(stats.norm.logpdf(got.innovations, scale=np.sqrt(got.variances)))
    assert likelihood == pytest.approx(
        stats.multivariate_normal.logpdf(errors[seen], cov=joint[np.ix_(seen, seen)]), abs=1e-8
    )


PENDULUM = {
    "updates": {"x": "x + 0.1*v", "v": "0.98*v - 0.3*sin(x) + u"},
    "measurements": {"y": "sin(x)", "z": "v + x^2"},
}
PRIOR = ([0.5, 0], [0.1, 0.1], [1e-4, 1e-3], [0.01, 0.04])


def pendulum(rows):
    random, x, v, tags = np.random.default_rng(1), 0.5, 0.0, []
    for u in random.normal(0, 0.1, rows):
        tags.append([u, np.sin(x) + random.normal(0, 0.1), v + x**2 + random.normal(0, 0.2)])
        x, v = x + 0.1 * v + random.normal(0, 0.01), 0.98 * v - 0.3 * np.sin(x) + u + random.normal(0, 1e-3**0.5)
    return dict(zip("uyz", np.transpose(tags)))


@pytest.mark.parametrize("kind", ["ekf", "ukf"])
def test_normalised_innovations_follow_chi_square(kind):
    got = trace(PENDULUM | {"filter": kind}, pendulum(250), *PRIOR)
    assert stats.kstest((got.innovations**2 / got.variances).sum(axis=1), "chi2", (2,)).pvalue > 0.05


@pytest.mark.parametrize(("kind", "last"), [("ekf", [-0.52040358, -1.61680611]), ("ukf", [-0.5205127, -1.61718761])])
def test_a_nonlinear_model_agrees_with_dynamax(kind, last):
    """`python -m benchmarks.kalman dynamax` prints these values, and compares every row."""
    np.testing.assert_allclose(trace(PENDULUM | {"filter": kind}, pendulum(200), *PRIOR).means[-1], last, atol=1e-7)


def test_stiff_nonlinear_derivatives_follow_an_ode_solver():
    settings = {"derivatives": {"a": "1000*(b - a)", "b": "0.2 - 0.1*sqrt(a)"}, "measurements": {"y": "a"}}
    got = trace(settings, {"y": np.full(20, np.nan)}, [1, 1], [1, 1], [0, 0], [1], seconds=10)
    solved = solve_ivp(
        lambda _, x: [1000 * (x[1] - x[0]), 0.2 - 0.1 * x[0] ** 0.5],
        (0, 190),
        [1, 1],
        "Radau",
        range(0, 200, 10),
        rtol=1e-9,
    )
    np.testing.assert_allclose(got.means, solved.y.T, rtol=1e-4)
