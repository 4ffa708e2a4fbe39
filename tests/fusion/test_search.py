from itertools import pairwise

import numpy as np
import pytest

from benchmarks.planted import planted
from offnominal import InputError
from offnominal.fusion.cases import Cases, Costs
from offnominal.fusion.moves import fill
from offnominal.fusion.nodes import FUNCTIONS, probability, score_of
from offnominal.fusion.search import search, tree_count
from offnominal.fusion.tree import Tree


def random_cases(seed, detectors=5, rows=1):
    random = np.random.default_rng(seed)
    chances = random.beta(1, 4 * rows, (40, rows, detectors))
    chances[random.random(chances.shape) < 0.1] = np.nan
    return Cases(tuple(f"d{n}" for n in range(detectors)), chances, random.random(40) < 0.4, costs=Costs(10, 15))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_search_computes_nodes_as_the_model_does(function):
    chances = np.random.default_rng(0).random((500, 4)).round(1)
    chances[np.random.default_rng(1).random(chances.shape) < 0.4] = np.nan
    values = Cases(tuple("abcd"), chances[:, None], np.ones(500, bool)).workspace(np.arange(500))[0]
    values = np.tile(values[..., 0], (2, 1))
    fill(FUNCTIONS.index(function), np.arange(4), values, 4, 0, 500, np.empty(500, np.float32))
    exact = probability(Tree.parse(f"{function}(a, b, c, d)", "abcd").combine(score_of(chances))[0])
    assert values[4] == pytest.approx(np.nan_to_num(exact, nan=-1), abs=1e-6)


@pytest.mark.parametrize(("functions", "trees"), [(1, 236), (2, 2622), (3, 11568)])
def test_every_tree_is_tried_once(functions, trees):
    assert search(random_cases(0), None, FUNCTIONS[:functions]).trees_tried == tree_count(5, functions) == trees


@pytest.mark.parametrize("rows", [1, 4])
def test_enumeration_equals_trying_each_tree_by_hand(rows):
    cases = random_cases(1, 3, rows)
    texts = [f"{top}(d0, d1, d2)" for top in FUNCTIONS] + [
        f"{top}(d{one}, {inner}(d{(one + 1) % 3}, d{(one + 2) % 3}))"
        for top in FUNCTIONS
        for inner in FUNCTIONS
        for one in range(3)
    ]
    assert search(cases, "enumerate", FUNCTIONS).cost == min(cases.cost(Tree.parse(t, cases.names)) for t in texts)


@pytest.mark.parametrize("seed", range(3))
def test_annealing_reaches_the_optimum_and_greedy_never_loses_to_max(seed):
    cases = random_cases(seed)
    found = [search(cases, method, seed=seed) for method in ("enumerate", "anneal", "greedy")]
    costs = [one.cost for one in found] + [cases.cost(Tree.plain(cases.names))]
    assert costs[0] == costs[1] and all(better <= worse for better, worse in pairwise(costs))
    assert all(sorted(one.tree.program[2])[:6] in ([*range(5)], [*range(6)]) for one in found)


def test_annealing_recovers_planted_subsystems():
    tree, cases, held_out = planted(10, 4000)
    found = search(cases)
    assert found.search == "anneal"
    assert held_out.cost(found.tree) <= 1.1 * held_out.cost(tree) < held_out.cost(Tree.plain(cases.names)) / 2


def test_a_mean_that_lands_on_the_threshold_is_no_alarm():
    cases = Cases(tuple("abc"), np.array([[[0.1, 0.15, 0.35]], [[0.1, 0.16, 0.35]]]), np.array([False, True]))
    assert search(cases, nodes=["mean"]).cost == cases.cost(Tree.parse("mean(a, b, c)", "abc")) == 0


def test_refusals():
    with pytest.raises(InputError, match=f"{tree_count(9, 3):,} trees"):
        search(random_cases(0, 9), "enumerate")
    with pytest.raises(InputError, match="centuries"):
        search(random_cases(0, 200), "enumerate")
    with pytest.raises(InputError, match='mean "negotiate"'):
        search(random_cases(0), nodes=["negotiat"])
