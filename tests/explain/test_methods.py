"""The explainers, on functions whose answers are known."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from offnominal.explain.anchors import anchor
from offnominal.explain.curves import curves
from offnominal.explain.function import Condition, Feature, rule_text
from offnominal.explain.lime import lime
from offnominal.explain.rules import rule_list
from offnominal.explain.shapley import one_order, shapley


def brute_force(function, point, baseline):
    features = range(len(point))
    weights = np.zeros(len(point))
    for size in features:
        for members in combinations(features, size):
            present = np.isin(features, members)
            joined = function(np.where(present | np.eye(len(point), dtype=bool), point, baseline))
            weights += (joined - function(np.where(present, point, baseline)[None])) / comb(len(point) - 1, size)
    return weights / len(point)


def tangled(x):
    return np.abs(x).max(axis=1) + np.tanh(x[:, :3].prod(axis=1))


def energy(x):
    return ((x @ np.random.default_rng(0).normal(size=(x.shape[1], 3))) ** 2).sum(axis=1)


@pytest.mark.parametrize("features", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("function", [tangled, energy])
def test_shap_equals_brute_force(function, features):
    point, baseline = np.random.default_rng(features).normal(size=(2, features))
    found = shapley(function, point, baseline)
    np.testing.assert_allclose(found.weights, brute_force(function, point, baseline), atol=1e-9)


def test_pairwise_interactions_have_a_closed_form():
    point, baseline = np.random.default_rng(0).normal(size=(2, 10))
    found = shapley(energy, point, baseline)
    assert found.how == "closed form"
    np.testing.assert_allclose(found.weights, brute_force(energy, point, baseline), atol=1e-9)


def test_sampled_shap_adds_up_repeats_and_leaves_the_global_generator_alone():
    point, baseline = np.random.default_rng(1).normal(size=(2, 11))
    np.random.seed(5)
    found = shapley(tangled, point, baseline)
    assert np.random.random() == np.random.RandomState(5).random()
    assert found.weights.sum() == pytest.approx(tangled(point[None])[0] - tangled(baseline[None])[0])
    np.testing.assert_array_equal(found.weights, shapley(tangled, point, baseline).weights)
    np.testing.assert_allclose(found.weights, brute_force(tangled, point, baseline), atol=0.1)


def test_one_order_and_its_reverse_are_exact_for_pairwise_interactions():
    rng = np.random.default_rng(2)
    point, baseline = rng.normal(size=(2, 6))
    np.testing.assert_allclose(one_order(energy, point, baseline, rng), brute_force(energy, point, baseline))


def known(x):
    return 5 * x[:, 0] - 3 * x[:, 1] + x[:, 2] ** 3 / 2 + 0.2 * x[:, 3]


# From lime 0.2.0.1, with 200,000 samples. It draws from a normal within each quartile, which widens the outer ones.
@pytest.mark.parametrize(
    ("features", "weights"), [(4, [9.26, -5.42, -2.39]), (10, [9.38, -5.51, -2.14]), (50, [9.12, -5.55, -2.23])]
)
def test_lime_agrees_with_its_authors_package(features, weights):
    background = np.random.default_rng(0).normal(size=(2000, features))
    found = lime(known, np.r_[1.5, 1.2, -1.4, np.full(features - 3, 0.3)], background, samples=20_000)
    np.testing.assert_allclose(found.weights[:3], weights, rtol=0.15)
    assert np.argsort(-np.abs(found.weights))[:3].tolist() == [0, 1, 2]
    assert found.weights[0] == pytest.approx(
        5 * (1.271 + 1.271 / 3), rel=0.04
    )  # a normal's top quartile, less the rest
    assert found.conditions[0].low == pytest.approx(0.674, abs=0.1)


def test_lime_is_a_weighted_ridge_fit_to_its_samples():
    seen = []
    background = np.random.default_rng(0).normal(size=(500, 20))
    found = lime(lambda x: seen.append(x) or known(x) + 1e6, background[0], background, samples=3000)
    drawn = np.vstack(seen)
    alike = np.column_stack([each.holds(drawn[:, each.feature]) for each in found.conditions]).astype(float)
    rows = alike, known(drawn) + 1e6, np.exp(-(1 - alike).sum(axis=1) / (2 * 0.75**2 * 20))
    ridge = Ridge(1.0).fit(*rows)
    assert len(drawn) == 3000
    np.testing.assert_allclose(found.weights, ridge.coef_, atol=1e-6)
    assert (found.intercept, found.fit) == pytest.approx((ridge.intercept_, ridge.score(*rows)), abs=1e-6)


def test_lime_weighs_a_switch_and_ignores_a_constant():
    background = np.c_[np.arange(100) % 2, np.full(100, 7.0)]
    found = lime(lambda x: 4 * x[:, 0], np.array([1.0, 7.0]), background)
    np.testing.assert_allclose(found.weights, [4, 0], atol=0.01)
    assert (found.lowest, found.highest, round(found.fit, 3)) == (0, 4, 1)


@pytest.mark.parametrize("seed", range(4))
def test_an_anchor_finds_both_conditions_and_its_precision_holds(seed):
    background = np.random.default_rng(seed).random((2000, 6))
    found = anchor(lambda x: (x[:, 1] < 0.42) & (x[:, 4] > 0.58), np.array([0.5, 0.1, 0, 1, 0.9, 0.5]), background)
    bounds = {condition.feature: (condition.low, condition.high) for condition in found.rule}
    assert bounds.keys() == {1, 4}
    assert found.precision >= 0.95
    assert found.coverage == pytest.approx(bounds[1][1] * (1 - bounds[4][0]), abs=0.02)
    assert found.coverage > 0.08


def test_an_anchor_reports_poor_precision_where_the_verdict_is_chance():
    background = np.random.default_rng(0).random((2000, 3))
    assert anchor(lambda x: x.sum(axis=1) * 1e6 % 2 < 1, background[0], background).precision < 0.7


def test_curves_vary_one_feature_of_each_sample():
    found = curves(lambda x: x[:, 0] * x[:, 1], np.array([[9.0, 1], [9, 3]]), 0, np.array([0.0, 1, 2]))
    assert (found.individual.tolist(), found.mean.tolist()) == ([[0, 1, 2], [0, 3, 6]], [0, 2, 4])


def test_rules_recover_the_cause_of_the_alarms_even_in_a_large_steady_tag():
    values = np.random.default_rng(0).random((300, 4)).repeat(10, axis=0) + np.array([0, 1e9, 0, 0])
    found = rule_list(values, (values[:, 1] > 1e9 + 0.7) & (values[:, 3] <= 0.4))
    assert found.fidelity > 0.95
    assert len(found.decisions) <= 3
    assert {condition.feature for decision in found.decisions for condition in decision.rule} == {1, 3}


def test_rules_for_alarms_that_the_tags_do_not_explain_have_the_fidelity_of_chance():
    values = np.random.default_rng(0).random((3000, 4))
    assert rule_list(values, np.arange(3000) % 500 < 100).fidelity == pytest.approx(0.5, abs=0.07)
    assert rule_list(values, np.zeros(3000, bool)) is None


def test_a_rule_reads_in_plant_units():
    features = [Feature("FT03", "l/h"), Feature("mode", states=("auto", "hand"), levels=(0, 1))]
    assert rule_text((Condition(0, high=235.2), Condition(1, low=0.5)), features) == "FT03 ≤ 235 l/h and mode is hand"
