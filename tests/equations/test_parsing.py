import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offnominal import InputError
from offnominal.equations import Calculation, Scope, derivative, evaluate, names, parse, written


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2*x^2 - -x", 22),
        ("-x**2", -9),
        ("2^-1 + 7 % x", 1.5),
        ("min(5, x, 4) + max(x, 9) + clip(x, 0, 1) + abs(-x)", 16),
        ("10 if 1 < x <= 3 else 20", 10),
        ("x > 3 or not x >= 3", 0),
        ("2min + 500ms\n + 1e-1", 120.6),
        ("cos(pi) + ln(exp(x)) + true", 3),
        ("sqrt(-0.01) + (-0.01)**0.5 + (-2)**5", -32),
        ("1/0", math.inf),
    ],
)
def test_value(text, value):
    assert evaluate(parse(text), {"x": 3}) == pytest.approx(value)
    assert parse(written(parse(text))) == parse(text)


@pytest.mark.parametrize("tag", ["E", "I", "gamma", "yield", "lambda", "None", "pi", "min", "FT101.PV", "µ", "order"])
def test_a_plain_name_is_a_tag(tag):
    assert evaluate(Scope([tag]).parse(f"2*{tag}"), {tag: 4}) == 8


@pytest.mark.parametrize("tag", ["FT-101.PV", "Flow [l/h]", "a`b", "if", '"); import os #', "1st\nline", "{a}"])
def test_any_name_can_be_quoted(tag):
    tree = Scope([tag]).parse("2*`{}`".format(tag.replace("`", "``")))
    assert names(parse(written(tree))) == [tag]
    assert evaluate(tree, {tag: 4}) == 8


SCOPE = Scope(
    ["FT01", "FT-101.PV", "MODE", "x"],
    {"MODE": ("IDLE", "RUN")},
    {"double": "2*flow", "flow": "sqrt(FT01)", "loop": "1 + loop", "d0": "x"}
    | {f"d{n + 1}": f"d{n} + d{n}" for n in range(60)},
)


def test_definitions_and_text_states():
    tree = SCOPE.parse('double * (MODE == "RUN")')
    np.testing.assert_equal(evaluate(tree, {"FT01": 9, "MODE": [0, 1, np.nan]}), [0, 6, np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 + FT1", 'Rule 1, character 5, at "FT1": No such name. Did you mean "FT01"'),
        ("2*FT-101.PV", "Write `FT-101.PV`, in backticks"),
        ("sqr(x)", 'Did you mean "sqrt"'),
        ("sqrt(x, 2)", "takes 1 argument, not 2"),
        ('MODE == "RUNNING"', "IDLE and RUN"),
        ('x == "RUN"', "text tag"),
        ("x = 1", "Write =="),
        ("2x", "Multiply with"),
        ("0,5", "Decimals take a point"),
        ("x) + (x", "closes nothing"),
        ("(x", "closing bracket"),
        ("x +", "is missing"),
        (" ", "empty"),
        ("loop", "itself"),
        ("d60", "too large"),
        ("9**9**9**9", "power is too large"),
        ("x**1e6", "power is too large"),
        ("1e999", "too large"),
        ("(" * 500 + "x" + ")" * 500, "nested too deeply"),
        ("-" * 20_000 + "x", "nested too deeply"),
        ("x+" * 20_000 + "x", "nested too deeply"),
        ("x" * 100_000, "too long"),
        ("__import__('os')", "Text can only"),
        ("x.__class__", "No such name"),
        ("[x for x in x]", "not allowed"),
        ("max(*x)", "out of place"),
    ],
    ids=lambda text: text[:20],
)
def test_refusal(text, message):
    with pytest.raises(InputError, match=message):
        SCOPE.parse(text, "Rule 1")


PIECES = [*"x()+-*/^%<>,.`'\"= \0é²", "**", "==", "1", "0", "9e9", "5s", "MODE", '"RUN"', "flow"]
PIECES += [" if ", " else ", " and ", " not ", "min(", "sqrt(", "delay(", "mean(", "where(", "x,", "1)"]


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=20))
def test_any_text_is_calculated_or_refused(text):
    with contextlib.suppress(InputError):
        tree = SCOPE.parse(text)
        assert parse(written(tree)) == tree
        Calculation([tree, derivative(tree, "x")], 10**6)(dict.fromkeys(SCOPE.known, np.arange(3.0)))
