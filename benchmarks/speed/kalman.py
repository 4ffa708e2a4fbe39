"""The filter against dynamax, all of `detect` against filterpy, and fitting against statsmodels."""

import numpy as np
import polars as pl

import offnominal
from benchmarks.timing import Race
from offnominal.config import Choices, Config
from offnominal.plants import boiler

ROWS = 20_000
TANK = {
    "kind": "kalman",
    "parameters": {"a": 0.02, "b": 0.02},
    "derivatives": {"level": "a*sqrt(FT01) - b*sqrt(FT03)"},
    "measurements": {"LIT01": "level"},
}


def fit(frame, table):
    return offnominal.fit(frame, Config(Choices(detectors={"filter": table})))


def cascade(tanks):
    """Tanks that drain into each other, each with a level sensor."""
    random = np.random.default_rng(0)
    feed, levels, level = (
        np.repeat(random.uniform(1, 3, ROWS // 100), 100),
        np.empty((ROWS, tanks)),
        np.full(tanks, 4.0),
    )
    for row in range(ROWS):
        levels[row] = level
        level = level + 0.1 * (np.r_[feed[row], np.sqrt(level[:-1])] - np.sqrt(level)) + random.normal(0, 0.01, tanks)
    readings = levels + random.normal(0, 0.1, levels.shape)
    frame = pl.DataFrame({f"y{i}": readings[:, i] for i in range(tanks)} | {"feed": feed})
    sources = ["feed", *(f"sqrt(x{i})" for i in range(tanks))]
    table = {
        "kind": "kalman",
        "updates": {f"x{i}": f"x{i} + 0.1*({sources[i]} - sqrt(x{i}))" for i in range(tanks)},
        "measurements": {f"y{i}": f"x{i}" for i in range(tanks)},
        "noise": {f"{kind}{i}": noise for kind, noise in (("x", 0.01), ("y", 0.1)) for i in range(tanks)},
    }
    return frame.with_columns(time=pl.from_epoch(pl.int_range(ROWS))), table, feed, readings


def filter_race(tanks):
    import jax
    import jax.numpy as jnp
    from dynamax.nonlinear_gaussian_ssm import ParamsNLGSSM, extended_kalman_filter

    jax.config.update("jax_enable_x64", True)
    frame, table, feed, readings = cascade(tanks)
    model = fit(frame, table)
    _, block = model.detect(frame).replay(frame["time"][0], None)
    ours, eye = model.detectors["filter"].filter.but(gate=0.0), jnp.eye(tanks)

    def move(x, u):
        return x + 0.1 * (jnp.concatenate([u, jnp.sqrt(x[:-1])]) - jnp.sqrt(x))

    params = ParamsNLGSSM(jnp.full(tanks, 4.0), eye, move, 1e-4 * eye, lambda x, u: x, 1e-2 * eye)
    peer = jax.jit(lambda y, u: extended_kalman_filter(params, y, u, output_fields=["filtered_means"]).filtered_means)
    arrays = jnp.asarray(readings), jnp.asarray(feed[:, None])
    np.testing.assert_allclose(ours.trace(ours.start(), block).means[-1], peer(*arrays)[-1], rtol=1e-4)
    return Race(
        f"Nonlinear EKF, states and sensors: {tanks} each, {ROWS:,} rows",
        lambda: ours.trace(ours.start(), block),
        "dynamax, compiled",
        lambda: peer(*arrays).block_until_ready(),
    )


def detect_race():
    from filterpy.kalman import ExtendedKalmanFilter

    model, day = fit(boiler.simulate(ROWS), TANK), boiler.simulate(86_400, 1).select("time", "FT01", "FT03", "LIT01")

    def peer():
        ekf, slope = ExtendedKalmanFilter(1, 1, 1), np.eye(1)
        ekf.B, ekf.Q, ekf.R, ekf.P = np.eye(1), 1.4e-5 * slope, 0.16 * slope, 1e6 * slope
        for level, rise in zip(day["LIT01"], 0.0709 * (day["FT01"].sqrt() - day["FT03"].sqrt())):
            ekf.update(level, lambda x: slope, lambda x: x)
            ekf.predict(rise)

    return Race("All of `detect` with one state, 86,400 rows", lambda: model.detect(day), "filterpy EKF", peer)


def fit_race():
    from statsmodels.tsa.statespace.mlemodel import MLEModel

    frame = boiler.simulate(280_000).select("time", "FT01", "FT03", "LIT01")
    flows = np.sqrt(frame.select("FT01", "FT03").to_numpy()) * [1, -1]

    class Tank(MLEModel):
        start_params = np.array([0.02, 0.02, 0.1, 0.3])

        def __init__(self):
            super().__init__(frame["LIT01"].to_numpy(), k_states=1, initialization="approximate_diffuse")
            self["design"] = self["transition"] = self["selection"] = [[1.0]]

        def update(self, params, **options):
            self["state_intercept"] = (flows @ params[:2])[None]
            self["state_cov"], self["obs_cov"] = [[params[2] ** 2]], [[params[3] ** 2]]

    return Race(
        "`fit` of 2 parameters and 2 noises, 280,000 rows",
        lambda: fit(frame, TANK),
        "statsmodels MLEModel",
        lambda: Tank().fit(disp=False, return_params=True),
    )


def races():
    yield from map(filter_race, (1, 4, 12))
    yield detect_race()
    yield fit_race()
