import numpy as np
import pytest

from offnominal import InputError
from offnominal.equations import Calculation, compiled, derivative, evaluate, parse, statements
from offnominal.equations.operations import FUNCTIONS, INFIX

SECOND = 10**6
NAN = np.nan
EVERY = [f"a {sign} b" for sign in INFIX] + ["-a", "not a", "a**2", "a**0.5", "a**-3", "where(a > b, a*b, b)"]
EVERY += [f"{name}({', '.join('aba'[: operation.arity])})" for name, operation in FUNCTIONS.items()]


@pytest.mark.parametrize("text", EVERY)
def test_derivative_equals_a_finite_difference(text):
    values = dict(zip("ab", np.random.default_rng(3).uniform(-0.9, 0.9, (2, 50))))
    if text == "a ** b":
        values["a"] += 1
    tree = parse(text)
    for name in "ab":
        above, below = (evaluate(tree, values | {name: values[name] + shift}) for shift in (1e-7, -1e-7))
        known = np.isfinite(above)
        slope = np.broadcast_to(evaluate(derivative(tree, name), values), 50)
        np.testing.assert_allclose(slope[known], ((above - below) / 2e-7)[known], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("text", EVERY)
def test_a_missing_value_stays_missing(text):
    other = 0.0 if " or " in text or "**" in text else 1.0
    assert np.isnan(evaluate(parse(text), {"a": NAN, "b": other}))


def test_one_known_side_can_settle_a_condition():
    assert evaluate(parse("a > 0 and b > 0"), {"a": NAN, "b": 0}) == 0
    assert evaluate(parse("a > 0 or b > 0"), {"a": NAN, "b": 1}) == 1


def test_compiled_code_equals_numpy(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    trees = [parse(text) for text in EVERY]
    lines, results = statements(trees, {"a": "a", "b": "b"})
    module = compiled("\n    ".join(["@kernel\ndef run(a, b):", *lines, f"return {', '.join(results)}"]))
    for a in (-2.0, 0.0, 0.5, NAN):
        for b in (-1.5, 0.0, 2.0, NAN):
            np.testing.assert_allclose(module.run(a, b), Calculation(trees)({"a": a, "b": b}), rtol=1e-12)
    assert module.run.stats.cache_path


def test_time_functions():
    texts = ["delay(x, 4s)", "lag(x, 1s)", "change(x, 2s)", "mean(x, 6s)", "integral(x, 4s)", "delay(x, 0)"]
    results = Calculation([parse(text) for text in texts], 2 * SECOND)({"x": [1, 2, 6, 7]})
    expected = [[NAN, NAN, 1, 2], [NAN, 1.5, 4, 6.5], [NAN, 1, 4, 1], [NAN, NAN, 3, 5], [NAN, 6, 16, 26], [1, 2, 6, 7]]
    np.testing.assert_allclose(results, expected)


def test_any_cutting_gives_the_same_values():
    x = np.random.default_rng(1).normal(size=300)
    x[[40, 100]], x[150:170] = (NAN, 1e30), NAN
    calculate = Calculation([parse("mean(change(x, 2.5s)**2, 40s) + integral(x, 7s)")], SECOND)
    state = calculate.start()
    pieces = [calculate({"x": piece}, state)[0] for piece in np.split(x, [1, 2, 2, 50, 51, 120, 299])]
    np.testing.assert_allclose(np.concatenate(pieces), calculate({"x": x})[0], rtol=1e-10)
    assert np.isfinite(np.concatenate(pieces)[[60, 149, 299]]).all()


def test_derivative_passes_through_time_functions():
    slope = derivative(parse("mean(k*x, 2s) + delay(x, 1s)"), "k")
    np.testing.assert_allclose(Calculation([slope], SECOND)({"x": [1, 3, 7]})[0], [NAN, 2, 5])


@pytest.mark.parametrize("text", ["delay(x, -1)", "mean(x, 100d)", "delay(x, x)", "delay(x, 0/0)"])
def test_bad_durations_are_refused(text):
    with pytest.raises(InputError):
        Calculation([parse(text)], SECOND)
