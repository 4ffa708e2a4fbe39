import numpy as np
import pytest

from offnominal import InputError
from offnominal.fusion.nodes import negotiation
from offnominal.fusion.tree import Tree, probability, score_of

NAN = np.nan


def root(text, *chances):
    tree = Tree.parse(text, "abcde"[: len(chances)])
    return probability(tree.combine(score_of(np.array([chances], float)))[0][0])


def test_the_limit_is_a_fifth():
    assert probability(1.0) == 0.2
    assert score_of(probability(np.array([0, 0.3, 1, 7]))) == pytest.approx([0, 0.3, 1, 7])


@pytest.mark.parametrize(
    ("function", "expected"),
    [("max", 0.35), ("min", 0.1), ("mean", 0.2), ("vote", 0.15), ("negotiate", 0.27388668)],
)
def test_nodes_leave_out_who_abstains(function, expected):
    assert root(f"{function}(a, b, c, d)", 0.1, 0.15, NAN, 0.35) == pytest.approx(expected)
    assert np.isnan(root(f"{function}(a, b)", NAN, NAN))
    assert root(f"mean({function}(a, b), c)", NAN, NAN, 0.4) == pytest.approx(0.4)


def test_a_tie_is_no_majority():
    assert root("vote(a, b, c, d)", 0.9, 0.8, 0.1, 0.05) == pytest.approx(0.1)


@pytest.mark.parametrize("offers", [[0.5, 0, 0, 0, 0], [0, 1], [0.4, 0.6, 0.1]])
def test_rounds_of_offers_end_at_the_closed_form(offers):
    text = f"negotiate({', '.join('abcde'[: len(offers)])})"
    assert negotiation(offers)[-1] == pytest.approx([root(text, *offers)] * len(offers), abs=1e-8)


def test_huge_scores_keep_their_size():
    scores = np.array([[1e9, 1e9], [np.inf, np.inf]])
    assert Tree.plain("ab").combine(scores)[0][0] == 1e9
    blended = Tree.parse("mean(a, b)", "ab").combine(scores)[0]
    assert blended[0] == pytest.approx(1e9) and np.isfinite(blended[1])


def test_weights_follow_the_path_to_the_root():
    tree = Tree.parse("max(a, min(b, c), d)", "abcde")
    scores = np.array([[0.5, 9, 0.1, 0.2, 9], [1.5, 9, 3, NAN, 9]])
    assert tree.combine(scores)[1].tolist() == [[1, 0, 0, 0, 0], [1, 0.1, 0.1, 0, 0]]
    assert tree.unused == ("e",) and not tree.is_max


@pytest.mark.parametrize("function", ["min", "mean", "vote", "negotiate"])
def test_the_parts_of_a_node_add_up_to_its_squared_score(function):
    scores = np.random.default_rng(0).exponential(size=(50, 4))
    score, weights = Tree.parse(f"{function}(a, b, mean(c, d))", "abcd").combine(scores)
    assert (weights * scores**2).sum(axis=1) == pytest.approx(score**2)


def test_an_entry_stands_for_its_members_and_text_round_trips():
    names = ["tank", "amps:FT-101.PV", 'amps:6" pipe (a, b)']
    tree = Tree.parse("max( tank,mean(amps))", names)
    assert str(tree) == "max(tank, mean(amps))"
    tree = Tree.parse("""max(amps:FT-101.PV, tank, 'amps:6" pipe (a, b)')""", names)
    assert str(tree) == 'max(amps:FT-101.PV, tank, "amps:6"" pipe (a, b)")'
    assert Tree.parse(str(tree), names) == tree
    assert Tree.parse("amps", names).is_max


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max(tank, pmup)", 'character 11.*Did you mean "pump"'),
        ("maxx(tank)", 'Did you mean "max"'),
        ("max(tank pump)", "comma"),
        ("max()", "missing"),
        ("", "missing"),
        ('max("tank)', "never closed"),
        ("tank, pump", "follows its end"),
        ("max(" * 5000, "deep"),
        ("max(" + "tank," * 30_000, "leaves"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        Tree.parse(text, ["tank", "pump"])
