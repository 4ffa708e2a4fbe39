"""What `fit` tells the user: the estimates, and any reason to doubt them or the equations."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.estimation import Estimate, sample
from offnominal.detectors.kalman.likelihood import unknowns
from offnominal.equations import written
from offnominal.equations.tree import named
from offnominal.words import SECOND, count, duration, listing, number

_LAGS = (1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 90, 135, 200, 300)


def covariance(estimate: Estimate) -> Array:
    """Of the unknowns: the inverse of the information, and vast along any direction that it leaves open."""
    information, values = estimate.slope.information.sum(axis=0), unknowns(estimate.filter)
    free = np.flatnonzero((np.diag(information) > 0) & ((estimate.search.sizes > 0) | (values > estimate.search.low)))
    scale = np.sqrt(np.diag(information)[free])
    strengths, directions = np.linalg.eigh(information[np.ix_(free, free)] / np.outer(scale, scale))
    open_ = strengths < 1e-10
    directions[:, open_] *= abs(directions[:, open_]) > 1e-3
    result = np.diag(np.where(estimate.search.low < estimate.search.high, np.inf, 0))
    result[np.ix_(free, free)] = directions / np.where(open_, 1e-40, strengths) @ directions.T / np.outer(scale, scale)
    return result


def remarks(estimate: Estimate) -> list[str]:
    said = [*_estimates(estimate), *_whiteness(estimate), *_forgotten_delays(estimate)]
    if not estimate.converged:
        said.append("The search for the parameters did not come to rest. Start them nearer, or bound them.")
    return said


def _estimates(estimate: Estimate) -> Iterator[str]:
    system, search, values = estimate.filter.system, estimate.search, unknowns(estimate.filter)
    spread = covariance(estimate)
    errors, split = np.sqrt(np.diag(spread)), len(system.parameters)
    for at, name in enumerate(system.parameters):
        value, error = values[at], errors[at]
        if search.low[at] == search.high[at]:
            yield f"{name} is fixed at {value:.10g}."
        elif value in (search.low[at], search.high[at]):
            yield f"{name} = {value:.10g}, which is its bound. Widen the bound, or check the equations."
        elif error > max(abs(value), search.sizes[at] / 10) / 2:
            ties = np.abs(spread[at, :split]) > 0.95 * error * errors[:split]
            partners = [other for other, tied in zip(system.parameters, ties) if tied and other != name]
            why = f"it trades off against {listing(partners)}" if partners else "it hardly changes the fit"
            yield f"{name} cannot be told from the data: {why}. It was left at {number(value)}; consider fixing it."
        else:
            digits = int(np.clip(np.log10(abs(value) / error) + 2, 4, 12))
            yield f"{name} = {value:.{digits}g} ± {error:.2g} (standard error)."
    noises = [
        f"{name} {value**0.5:.3g}" + (f" ± {error / 2 / value**0.5:.2g}" if 0 < error < value else "")
        for name, value, error in zip(system.states + system.sensors, values[split:], errors[split:])
    ]
    yield f"Sensor noise, as a standard deviation: {', '.join(noises[len(system.states) :])}."
    yield f"Process noise on each row: {', '.join(noises[: len(system.states)])}."


def _whiteness(estimate: Estimate) -> Iterator[str]:
    scores = estimate.trace.innovations / np.sqrt(estimate.trace.variances)
    for tag, column in zip(estimate.filter.system.sensors, scores.T):
        column = column[np.isfinite(column)]
        lags = range(1, min(20, len(column) // 4) + 1)
        correlations = np.array([column[lag:] @ column[:-lag] for lag in lags]) / (column @ column or 1)
        worst = int(np.argmax(abs(correlations)))
        if abs(correlations[worst]) > max(0.05, 4 / len(column) ** 0.5):
            yield (
                f"The residuals of {tag} are not white: they correlate {correlations[worst]:.2f} with those "
                f"{count(worst + 1, 'reading')} earlier. The equations leave something out, so the standard errors "
                "are too small. The alarm limit allows for it."
            )


def _forgotten_delays(estimate: Estimate) -> Iterator[str]:
    """Delay each input in turn, and see whether the readings become much likelier."""
    filter, system = estimate.filter, estimate.filter.system
    likelihood = sample(estimate.likelihood, filter, 8000)
    lags = [lag for lag in _LAGS if 4 * lag < max(stop - first for first, stop in likelihood.training.spans)]
    likelihood = replace(likelihood, skip=likelihood.skip + max(lags, default=0) + 2 * filter.settle)
    training, values = likelihood.training, likelihood.training.rows.values.copy()
    delayed = replace(likelihood, training=replace(training, rows=training.rows._replace(values=values)))
    for tag in (tree.value for tree in system.inputs.values() if tree.op == "name"):
        if tag in system.sensors:
            continue
        column, costs = system.columns[tag], {}
        for lag in [*lags, 0]:
            values[lag:, column] = training.rows.values[: len(values) - lag, column]
            costs[lag] = delayed.cost(filter)
        best = min(costs, key=costs.__getitem__)
        # A true delay lies in a valley that reaches from no delay. An input's daily cycle makes other valleys.
        gain = min(costs[0], costs[max(costs)]) - costs[best]
        ridge = max(cost for lag, cost in costs.items() if lag <= best) - costs[0]
        if gain > max(20 + 0.002 * len(likelihood.training), 2 * ridge):
            seconds = best * system.step / SECOND
            quoted = tag if tag.isidentifier() else written(named(tag))
            yield (
                f"The residuals follow {tag} about {duration(best * system.step)} earlier, as if a delay were "
                f"forgotten. Try delay({quoted}, d) with "
                f"d = {{ start = {seconds:.9g}, min = 0, max = {3 * seconds:.9g} }}."
            )
