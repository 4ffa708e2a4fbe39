"""The unknown coefficients and the tolerances of rules, from normal rows."""

from collections.abc import Iterator, Sequence

import numpy as np
lazy from scipy.optimize import least_squares

from offnominal.arrays import Array
from offnominal.detectors.accumulation import Accumulator
from offnominal.detectors.invariant.rulebook import Rulebook
from offnominal.detectors.invariant.rules import Clause, InvariantSettings, read_clauses
from offnominal.detectors.training import Training
from offnominal.equations import Calculation, Node, names, substitute, written
from offnominal.errors import InputError
from offnominal.words import count, number

BAND = 4.0  # spreads on each side of an equality
_FEWEST_ROWS = 10  # on which an equality must apply, for its tolerance to be fitted
_ROUNDING = 1e-6  # no tolerance is finer than this share of the size of the rule's terms
_RARE = 0.001  # a limit that training breaks on no more than this share of rows stands as written
_LIMIT_MARGIN = 1.5  # any other is widened by this many times the breach that is that rare


def learn_rules(settings: InvariantSettings, training: Training) -> tuple[Rulebook, dict[str, float], list[str]]:
    """The rulebook, its coefficients, and what the user should know about them."""
    clauses = read_clauses(settings, training.schema)
    _refuse_untested(clauses, training, settings.parameters)
    coefficients = estimate(clauses, training, settings.parameters, ("linear", "soft_l1", "soft_l1"))
    book = fit_rulebook(clauses, training, coefficients)
    remarks = [f"{name} is fitted as {value:.5g}." for name, value in coefficients.items()]
    remarks += _unchecked(clauses, training, coefficients)
    breaches = sum(book.breached(book.measure(book.start(), rows)[0]).sum(axis=0) for rows in training.stretches())
    for words, kind, offset, spread, rows in zip(
        book.words, book.kinds, book.offsets, book.spreads, np.array(breaches)
    ):
        if kind != "==" and offset > 0:
            remarks.append(f"Training breaks the limit {words}, so it is widened by {number(offset)}.")
        elif rows:
            remarks.append(f"Training breaks the limit {words} on {count(rows, 'row')}. Such rows will alarm.")
        elif kind == "==" and abs(offset) > BAND * spread:
            remarks.append(f"In training the sides of {words} differ by {number(offset)}, which is taken as normal.")
    return book, coefficients, list(dict.fromkeys(remarks))


def _refuse_untested(clauses: Sequence[Clause], training: Training, start: dict[str, float]) -> None:
    """A limit, or an equality of states, stands without training. Anything else needs rows to be fitted on."""
    for clause in clauses:
        residual, difference = np.concatenate(_calculate([clause.residual, clause.difference], training, start)).T
        exact = clause.kind != "==" or not (difference > np.floor(difference)).any()
        rows = np.isfinite(residual).sum()
        if rows < _FEWEST_ROWS and (not exact or set(names(clause.difference)) & set(start)):
            raise InputError(
                f"The rule {clause.words} can be checked on {count(rows, 'row')} of training, too few to fit it. "
                "Check its `when`, its durations and its starting values, or give it numbers and a tolerance."
            )


def _unchecked(clauses: Sequence[Clause], training: Training, coefficients: dict[str, float]) -> Iterator[str]:
    residuals = np.concatenate(_calculate([clause.residual for clause in clauses], training, coefficients))
    for clause, residual in zip(clauses, residuals.T):
        if rows := np.isinf(residual).sum():
            yield f"The rule {clause.words} divides by 0 or overflows on {count(rows, 'row')}. Such rows are skipped."
        elif np.isnan(residual).all():
            yield f"The rule {clause.words} never applied in training. It stands as written."


def estimate(
    clauses: Sequence[Clause], training: Training, start: dict[str, float], losses: Sequence[str] = ("soft_l1",)
) -> dict[str, float]:
    """Robust least squares over the clauses that have unknowns, each weighted anew by its spread in each pass."""
    if not start:
        return {}
    uncertain = [clause for clause in clauses if set(names(clause.difference)) & set(start)]
    calculation = Calculation([clause.residual for clause in uncertain], training.schema.step)

    def residuals(guess: Array) -> Array:
        return np.concatenate(_calculate(calculation, training, dict(zip(start, guess))))

    def weighted(guess: Array, spreads: Array) -> Array:
        return np.nan_to_num((residuals(guess) / spreads)[known], nan=1e6, posinf=1e6, neginf=-1e6)

    guess = np.array(list(start.values()))
    known = np.isfinite(residuals(guess))
    for loss in losses if known.any() else ():
        sizes = np.ma.masked_invalid(np.abs(residuals(guess)))
        spreads = np.maximum(np.ma.median(sizes, axis=0), _ROUNDING * sizes.mean(axis=0)).filled(1) + 1e-300
        guess = least_squares(
            weighted, guess, x_scale="jac", loss=loss, f_scale=3, ftol=1e-6, max_nfev=50, args=[spreads]
        ).x
    fitted = dict(zip(start, guess.tolist()))
    sides = [side for clause in uncertain for side in (clause.left, clause.right)]
    before, after = (_sizes(_calculate(sides, training, at)).reshape(-1, 2).max(axis=1) for at in (start, fitted))
    for clause, was, now in zip(uncertain, before, after):
        if now < 1e-9 * was and all(set(names(side)) & set(start) for side in (clause.left, clause.right)):
            raise InputError(f"The rule {clause.words} holds with all coefficients 0. Replace one of them by 1.")
    return fitted


def fit_rulebook(clauses: Sequence[Clause], training: Training, coefficients: dict[str, float]) -> Rulebook:
    schema = training.schema
    trees = [substitute(clause.residual, coefficients) for clause in clauses]
    stretches = _calculate(trees, training, {})
    sizes = _sizes(_calculate([side for c in clauses for side in (c.left, c.right)], training, coefficients))
    finest = np.maximum(_ROUNDING * sizes.reshape(-1, 2).max(axis=1), 1e-12)
    offsets = np.zeros(len(clauses))
    for index, (clause, residual) in enumerate(zip(clauses, np.concatenate(stretches).T)):
        known = residual[np.isfinite(residual)]
        if len(known) and clause.kind == "==":
            offsets[index] = np.median(known)
        elif len(known):
            worst = np.quantile(known, 1 - _RARE, method="lower")
            if worst > 0 or (worst == 0 and clause.kind == "<"):
                offsets[index] = max(_LIMIT_MARGIN * worst, finest[index])
    spreads = Accumulator.fit([stretch - offsets for stretch in stretches], finest).spreads
    magnitudes = [np.abs(stretch - offsets) / spreads[0] for stretch in stretches]
    usual = _sizes(magnitudes)
    stated = names(*(clause.difference for clause in clauses))
    return Rulebook(
        words=tuple(clause.words for clause in clauses),
        kinds=tuple(clause.kind for clause in clauses),
        residuals=tuple(map(written, trees)),
        offsets=offsets,
        spreads=spreads[0],
        usual=usual,
        leaning=Accumulator(spreads=spreads / spreads[0]),
        scatter=Accumulator.fit([stretch - usual for stretch in magnitudes], np.ones(len(clauses))),
        subjects=tuple(tag.name for tag in schema.tags if tag.name in stated and not tag.context),
        columns={name: schema.column(name) for name in names(*trees)},
        interval=schema.step,
    )


def _calculate(trees: Sequence[Node] | Calculation, training: Training, coefficients: dict[str, float]) -> list[Array]:
    """(rows, trees) for each stretch."""
    calculation = trees if isinstance(trees, Calculation) else Calculation(trees, training.schema.step)
    stretches = []
    for block in training.stretches():
        results = calculation(dict(zip(training.schema.names, block.values.T)) | coefficients)
        stretches.append(np.array([np.broadcast_to(result, len(block.time)) for result in results]).T)
    return stretches


def _sizes(stretches: list[Array]) -> Array:
    return np.ma.masked_invalid(np.abs(np.concatenate(stretches))).mean(axis=0).filled(0)
