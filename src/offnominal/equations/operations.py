"""Every operation of the language: how to calculate it, and its derivative."""

from typing import NamedTuple


class Operation(NamedTuple):
    arity: int
    code: str  # Python in {a}, {b} and {c}, valid for arrays and, under numba, for numbers
    slope: str = "0"  # in the language itself: y is the result, and da, db and dc are the arguments' derivatives


def _comparison(sign: str) -> Operation:
    return Operation(2, "where(({a} != {a}) | ({b} != {b}), np.nan, 1.0 * ({a} SIGN {b}))".replace("SIGN", sign))


INFIX = {
    "+": Operation(2, "{a} + {b}", "da + db"),
    "-": Operation(2, "{a} - {b}", "da - db"),
    "*": Operation(2, "{a} * {b}", "da*b + a*db"),
    "/": Operation(2, "{a} / {b}", "(da - y*db) / b"),
    "%": Operation(2, "{a} % {b}", "da - floor(a/b)*db"),
    # Like sqrt, a fractional power of a negative number is 0. The last term lets a missing value through 1**x and x**0.
    "**": Operation(
        2,
        "where(({a} < 0) & ({b} != np.floor({b})), 0.0, {a}) ** {b} + 0.0 * np.sign({a} + {b})",
        "where(a <= 0 and b % 1 != 0, 0, b * a**(b - 1)) * da + where(a <= 0, 0, y*log(a)) * db",
    ),
    **{sign: _comparison(sign) for sign in ("<", "<=", "==", "!=")},
    # One false side settles `and`, and one true side settles `or`, even if the other is missing.
    "and": Operation(2, "where(({a} == 0) | ({b} == 0), 0.0, np.abs(np.sign({a}) * np.sign({b})))"),
    "or": Operation(2, "where((np.abs({a}) > 0) | (np.abs({b}) > 0), 1.0, {a} + {b})"),
}
PREFIX = {"neg": Operation(1, "-{a}", "-da"), "not": Operation(1, "1.0 - np.abs(np.sign({a}))")}
FUNCTIONS = {
    "abs": Operation(1, "np.abs({a})", "sign(a) * da"),
    "sign": Operation(1, "np.sign({a})"),
    "floor": Operation(1, "np.floor({a})"),
    "ceil": Operation(1, "np.ceil({a})"),
    "round": Operation(1, "np.rint({a})"),
    # A meter at rest reads a little below zero, and that means no flow.
    "sqrt": Operation(1, "np.sqrt(where({a} < 0, 0.0, {a}))", "where(a <= 0, 0, 0.5/y) * da"),
    "exp": Operation(1, "np.exp({a})", "y * da"),
    "log": Operation(1, "np.log({a})", "da / a"),
    "log10": Operation(1, "np.log10({a})", "da / (a * log(10))"),
    "sin": Operation(1, "np.sin({a})", "cos(a) * da"),
    "cos": Operation(1, "np.cos({a})", "-sin(a) * da"),
    "tan": Operation(1, "np.tan({a})", "(1 + y*y) * da"),
    "asin": Operation(1, "np.arcsin({a})", "da / sqrt(1 - a*a)"),
    "acos": Operation(1, "np.arccos({a})", "-da / sqrt(1 - a*a)"),
    "atan": Operation(1, "np.arctan({a})", "da / (1 + a*a)"),
    "atan2": Operation(2, "np.arctan2({a}, {b})", "(b*da - a*db) / (a*a + b*b)"),
    "sinh": Operation(1, "np.sinh({a})", "cosh(a) * da"),
    "cosh": Operation(1, "np.cosh({a})", "sinh(a) * da"),
    "tanh": Operation(1, "np.tanh({a})", "(1 - y*y) * da"),
    "min": Operation(2, "where(({a} < {b}) | ({a} != {a}), {a}, {b})", "where(a < b, da, db)"),
    "max": Operation(2, "where(({a} > {b}) | ({a} != {a}), {a}, {b})", "where(a > b, da, db)"),
    "where": Operation(3, "where({a} != {a}, np.nan, where({a} != 0, {b}, {c}))", "where(a, db, dc)"),
}
# These read earlier rows, so they have no code for one row. Their second argument is a duration in seconds.
WINDOWS = {name: Operation(2, "", f"{name}(da, b)") for name in ("delay", "mean", "integral")}
OPERATIONS = INFIX | PREFIX | FUNCTIONS | WINDOWS
