import numpy as np
import pytest
from scipy import stats

from benchmarks import surrogate as benchmark
from offnominal import InputError, conformance
from offnominal.detectors.protocol import judge
from offnominal.plants.pumps import readings
from tests.detectors.surrogate.fitting import PUMP, detector, frame, model, pump_tags

CONFIG = """
[detectors.pump]
kind = "surrogate"
uncertain = { k = [0.5, 2.0], head = [0, 30] }
outputs = { FLOW = "k*sqrt(SPEED - head)" }
noise = { FLOW = 0.75 }
level = 0.95
"""
FAULTY = pump_tags(400, 1)
FAULTY["FLOW"][200:260] += 12
RESCALED = CONFIG.replace('"k*', '"1024*k*').replace("0.75", "768")
CASES = [
    conformance.Case(frame(pump_tags(rows)), frame(FAULTY), CONFIG, factors={"FLOW": 1024}, rescaled_config=RESCALED)
    for rows in (100, 1500)
]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("check", conformance.CHECKS)
def test_conforms(check, case):
    check(case)


@pytest.fixture(scope="module")
def network():
    return benchmark.fitted()


def test_the_surrogate_beats_the_articles_and_reports_its_own_error(network):
    errors = benchmark.surrogate_error(network[0], 4)
    assert errors["collector flow"] < 0.58 and errors["worst pressure"] < 0.09
    assert network[0].likelihood.variances()[0] - 0.75**2 == pytest.approx(errors["collector flow"] ** 2, rel=0.6)


def test_bands_cover_the_physics_model(network):
    for name, share in benchmark.coverage(network[0], 4, 200, 10).items():
        assert 0.9 <= share <= 0.99, name


def test_a_row_is_scored_by_its_joint_profile_over_the_sensors_that_it_has(network):
    pump, sources = network
    tags = readings.healthy(np.random.default_rng(5), 30, sources, readings.noise())
    tags["FLOW"] += np.linspace(0, 5, 30)
    tags["PRESSURE2"][::2] = np.nan
    evidence = judge(pump, benchmark.block(tags))
    for row, (raw, band) in enumerate(zip(evidence.raw, evidence.bands[:, 0])):
        at = {name: tags[name][row] for name in benchmark.AT}
        read = {name: tags[name][row] for name in pump.subjects if not np.isnan(tags[name][row])}
        assert raw == pytest.approx(stats.chi2.ppf(pump.confidence(read, at), 1), rel=0.02, abs=0.02)
        exact = pump.profile("FLOW", at, points=0)
        assert band[2:] == pytest.approx([exact.low, exact.high], abs=0.02 * (exact.high - exact.low))


def test_scores_keep_rising_however_far_a_reading_is(network):
    tags = {name: np.full(60, float(value)) for name, value in benchmark.AT.items()}
    tags |= {
        name: np.full(60, value)
        for name, value in readings.simulate(**benchmark.AT, **network[1]).items()
        if name in network[0].subjects
    }
    tags["PRESSURE1"] += np.geomspace(1, 1e7, 60)
    tags["PRESSURE1"][-1] = 1e300
    raw = judge(network[0], benchmark.block(tags)).raw
    assert np.isfinite(raw).all() and (np.diff(raw) > 0).all()


def test_a_long_history_is_kept_as_a_few_rows():
    pump = detector(pump_tags(100_000), **PUMP)
    assert len(pump.likelihood.history.known) < 20
    assert [found.best for found in pump.parameters()] == pytest.approx([1.2, 12], rel=0.02)


def test_spikes_and_rows_without_a_value_do_not_move_the_estimate():
    settings = {"uncertain": PUMP["uncertain"], "outputs": {"FLOW": "k*sqrt(SPEED - head) * SPEED/SPEED"}}
    clean, spoiled = pump_tags(1000), pump_tags(1000)
    spoiled["FLOW"][::100], spoiled["SPEED"][5:50] = -9999, 0
    fitted = model(spoiled, **settings)
    for found, expected in zip(fitted.detectors["pump"].parameters(), detector(clean, **settings).parameters()):
        assert found.best == pytest.approx(expected.best, abs=(expected.high - expected.low) / 4)
    assert "10 readings far from the model" in repr(fitted)
    assert fitted.detectors["pump"].likelihood.noise == pytest.approx([0.75], rel=0.1)


@pytest.mark.parametrize("resting_noise", [0, 0.01])
def test_a_pump_that_seldom_runs_is_learned_from_when_it_does(resting_noise):
    tags = pump_tags(5000)
    tags["SPEED"][200:], tags["FLOW"][200:] = 0, np.random.default_rng(0).normal(0, resting_noise, 4800)
    pump = detector(tags, **PUMP | {"noise": {}})
    assert pump.parameters()[0].best == pytest.approx(1.2, abs=0.06)
    assert resting_noise or pump.likelihood.noise == pytest.approx([0.75], rel=0.15)


def test_rows_at_a_new_speed_get_the_exact_band_and_score_after_a_history_at_one_speed():
    pump, tags = detector(pump_tags(5000, speeds=(60, 60)), **PUMP), pump_tags(20, 1)
    evidence = judge(pump, benchmark.block(tags))
    for speed, flow, raw, band in zip(tags["SPEED"], tags["FLOW"], evidence.raw, evidence.bands[:, 0]):
        exact = pump.profile("FLOW", {"SPEED": speed}, points=0)
        assert band[2:] == pytest.approx([exact.low, exact.high], abs=0.03 * (exact.high - exact.low))
        assert raw == pytest.approx(stats.chi2.ppf(pump.confidence({"FLOW": flow}, {"SPEED": speed}), 1), abs=0.1)


def test_misses_that_persist_count_for_less():
    generator, covered = np.random.default_rng(0), 0
    level = detector({"Y": generator.normal(size=100)}, uncertain={"a": [-5, 5]}, outputs={"Y": "a"}, noise={"Y": 1})
    for _ in range(100):
        (found,) = level.given({"Y": generator.normal(size=100).repeat(30)}).parameters(points=0)
        covered += found.low < 0 < found.high
    assert covered > 85  # it would be 28 if the rows counted as independent


def test_a_wrong_model_is_remarked_on():
    assert "misses by more than the noise" in repr(model(pump_tags(200), **PUMP | {"noise": {"FLOW": 0.2}}))
    assert "misses by more than the noise" not in repr(model(pump_tags(200), **PUMP))


def test_sensors_choose_what_is_read(network):
    pump, sources = network
    history = frame(readings.healthy(np.random.default_rng(0), 10, sources, readings.noise()))
    assert all("cannot identify" in found.doubt for found in pump.given(history, ["PRESSURE1"]).parameters())
    assert not any("cannot identify" in found.doubt for found in pump.given(history).parameters())
    with pytest.raises(InputError, match="history has no FLOW"):
        pump.given(history.drop("FLOW"))


def test_many_parameters_defeat_sampling_but_not_data_comparison():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(200, 40))
    tags = {f"X{i}": x[:, i] for i in range(40)} | {"Y": generator.normal(x.sum(axis=1))}
    uncertain, equation = {f"a{i}": [-9, 9] for i in range(40)}, "+".join(f"a{i}*X{i}" for i in range(40))
    wide = detector(tags, uncertain=uncertain, outputs={"Y": equation}, noise={"Y": 1})
    band = wide.profile("Y", {f"X{i}": 1 for i in range(40)}, noise=False)
    assert 1 - 1e-6 < (band.high - band.low) / (2 * 1.959964 * np.linalg.inv(x.T @ x).sum() ** 0.5) < 1.3
    with pytest.raises(InputError, match="Use data comparison"):
        wide.sample(1000)


def test_ten_rows_and_stated_noise_catch_a_gross_fault():
    (event,) = model(pump_tags(10), **PUMP).detect(frame(FAULTY)).events
    assert (event.start.hour, event.start.minute) == (3, 20)


def test_a_row_that_only_a_rival_fit_explains_is_normal():
    generator = np.random.default_rng(0)
    tags = {"X": np.zeros(50), "Y": generator.normal(4, 0.1, 50)}
    either = detector(tags, uncertain={"a": [-3, 3]}, outputs={"Y": "a*a + a*X"}, noise={"Y": 0.1})
    evidence = judge(either, benchmark.block({"X": np.ones(3), "Y": np.array([2.0, 6, 4])}))
    assert evidence.raw[:2].max() < 1 < 100 < evidence.raw[2]
    assert evidence.bands[0, 0, 2:] == pytest.approx([1.8, 6.2], abs=0.05)


@pytest.mark.parametrize("noise", [{}, {"FLOW": 0.75}])
def test_bounds_that_shut_out_the_truth_are_remarked_on(noise):
    tight = PUMP | {"uncertain": {"k": [0.5, 1.1], "head": [0, 30]}, "noise": noise}
    assert "push it past its upper bound" in detector(pump_tags(1000), **tight).parameters()[0].doubt


def test_very_wide_bounds_raise_no_doubt():
    wide = detector(pump_tags(1000), **PUMP | {"uncertain": {"k": [0, 1e5], "head": [0, 30]}})
    assert [found.doubt for found in wide.parameters()] == ["", ""]
