import numpy as np
import polars as pl
import pytest
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_generate_sample

import offnominal
from offnominal import conformance
from offnominal.config import Choices, Config
from offnominal.conformance import Case, normal_plant
from offnominal.detectors.arma import ArmaSettings, Process

FAULTY = normal_plant(400, 1).with_columns(pl.col("flow") + 60 * pl.int_range(400).is_between(200, 260))
CASES = {kind: Case(normal_plant(1500, 0), FAULTY, f'detectors.x.kind = "{kind}"') for kind in ("arma", "mlp")}


def sample(ar, ma, rows=3000):
    noise = np.random.default_rng(0).standard_normal
    return 50 + 2 * arma_generate_sample([1, *-np.array(ar)], [1, *ma], rows, distrvs=noise, burnin=200)


def fit(kind, readings, **settings):
    config = Config(Choices.model_validate({"detectors": {"x": {"kind": kind} | settings}}))
    return offnominal.fit(frame(readings), config)


def frame(readings):
    return normal_plant(len(readings), 0).select("time", tag=pl.Series(readings))


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize("kind", CASES)
def test_conforms(kind, check):
    check(CASES[kind])


@pytest.mark.parametrize(("ar", "ma"), [([0.9], []), ([], [0.5, 0.3]), ([1.2, -0.5], [0.4])])
def test_arma_finds_the_order_and_equals_statsmodels(ar, ma):
    readings = sample(ar, ma)
    readings[[5, 700, 701]] = np.nan
    ours = Process.fit([readings], ArmaSettings())
    assert (len(ours.ar), len(ours.ma)) == (len(ar), len(ma))
    expected, spread = ours.forecast(ours.start(), readings)
    peer = ARIMA(readings, order=(len(ar), 0, len(ma)))
    same_terms = peer.filter([ours.mean, *ours.ar, *ours.ma, ours.noise**2])
    assert expected == pytest.approx(same_terms.fittedvalues, abs=1e-6)
    assert spread == pytest.approx(same_terms.get_prediction().se_mean, rel=1e-6)
    own_terms = peer.fit()
    assert same_terms.llf >= own_terms.llf - 1e-4
    assert expected == pytest.approx(own_terms.fittedvalues, abs=0.01)


@pytest.mark.parametrize("kind", CASES)
@pytest.mark.parametrize(
    "readings",
    [np.full(1200, 4.2), np.random.default_rng(0).normal(size=1200).cumsum(), np.sin(np.arange(1200) / 7).round(3)],
    ids=["constant", "random walk", "noiseless"],
)
def test_awkward_tags_stay_quiet_and_watched(kind, readings):
    later = readings[800:] + 20 * (np.arange(400) >= 300)
    alarm = fit(kind, readings[:800]).detect(frame(later)).scores["alarm"]
    assert alarm[300] and not alarm[:300].any()


def test_a_small_lasting_bias_adds_up():
    noise = np.random.default_rng(0).normal(size=3400)
    alarm = fit("arma", noise[:3000]).detect(frame(noise[3000:] + 1.5 * (np.arange(400) >= 200))).scores["alarm"]
    assert alarm[260:].mean() > 0.7 and not alarm[:200].any()


def test_mlp_forecasts_what_no_linear_model_can():
    readings = [0.3]
    for noise in np.random.default_rng(0).normal(0, 0.002, 2499):
        readings.append(3.8 * readings[-1] * (1 - readings[-1]) + noise)
    trends = {kind: fit(kind, readings[:2000]).detect(frame(readings[2000:])).trend("tag")[10:] for kind in CASES}
    errors = {kind: (trend["observed"] - trend["expected"]).std() for kind, trend in trends.items()}
    assert errors["mlp"] < errors["arma"] / 4


def test_text_is_refused():
    with pytest.raises(offnominal.InputError, match="numeric tag"):
        fit("arma", ["on", "idle"] * 200)
