"""What a fitted model can be asked: its parameters, an output's profile and band, and two outputs' contour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.surrogate.likelihood import Likelihood
from offnominal.detectors.surrogate.profiles import Quantities, curves, intervals, joint
from offnominal.detectors.surrogate.sampling import Samples
from offnominal.detectors.surrogate.simulator import Point
from offnominal.errors import InputError
from offnominal.words import number

_AT_BOUND, _PRESSED = 1e-3, 3.0  # of the interval's width; standard deviations


@dataclass(frozen=True)
class Profile:
    """How plausible each value of a parameter or an output is. The interval is where `statistic <= threshold`."""

    name: str
    best: float
    low: float
    high: float
    level: float
    threshold: float
    values: Array
    statistic: Array  # -2 log of the likelihood ratio at each value
    doubt: str = ""  # for a parameter that the data do not pin down, why

    def written(self) -> list[str]:
        """The best, low and high values, to as many figures as the interval deserves."""
        return [number(value, (self.high - self.low) / 4) for value in (self.best, self.low, self.high)]

    def __str__(self) -> str:
        best, low, high = self.written()
        return f"{self.name} is {best} ({100 * self.level:g}% interval {low} to {high}). {self.doubt}".rstrip()


@dataclass(frozen=True)
class Contour:
    """The joint profile of two outputs. Their region is where `statistic <= threshold`."""

    names: tuple[str, str]
    best: tuple[float, float]
    across: Array  # values of the first
    up: Array  # values of the second
    statistic: Array  # (up, across)
    dimensions: int  # the degrees of freedom: 2, or 1 for noise-free outputs that can only move together
    level: float
    threshold: float


def parameters(likelihood: Likelihood, level: float, points: int) -> list[Profile]:
    simulator, size = likelihood.simulator, len(likelihood.best)
    quantities, threshold = Quantities(likelihood, np.zeros(size), np.eye(size)), likelihood.threshold(level)
    ends, values, statistic = _traced(quantities, threshold, points)
    ends = ends.clip(0, 1)
    free = np.sqrt(threshold) * np.linalg.norm(likelihood.axes[0], axis=1)  # the half-width if there were no bounds
    apart = np.ptp(likelihood.fits[likelihood.rise(likelihood.fits) < threshold], axis=0)
    doubts = map(_doubt, *ends.T, free, apart, likelihood.pressures())
    best, (low, high), values = (simulator.in_units(part) for part in (likelihood.best, ends.T, values.T))
    return [
        Profile(
            name, float(best[i]), float(low[i]), float(high[i]), level, threshold, values[:, i], statistic[i], doubt
        )
        for i, (name, doubt) in enumerate(zip(simulator.uncertain, doubts))
    ]


def profile(
    likelihood: Likelihood,
    output: str,
    at: Point,
    level: float,
    noise: bool,
    samples: Samples | None,
    points: int,
) -> Profile:
    quantity, threshold = _outputs(likelihood, [output], at, noise), likelihood.threshold(level)
    if samples is None:
        (ends,), (values,), (statistic,) = _traced(quantity, threshold, points)
    else:
        predicted, variance = _over(samples, quantity, level)[:, 0], quantity.variances[0]
        ends = samples.interval(predicted, variance, threshold)
        values = _grid(samples.interval(predicted, variance, _drawn_to(threshold)), points)
        statistic = samples.curve(predicted, variance, values)
    low, high = ends.tolist()
    return Profile(output, float(quantity.at_fits()[0, 0]), low, high, level, threshold, values, statistic)


def contour(
    likelihood: Likelihood,
    outputs: Sequence[str],
    at: Point,
    level: float,
    noise: bool,
    samples: Samples | None,
    points: int,
) -> Contour:
    if len(outputs) != 2 or outputs[0] == outputs[1]:
        raise InputError("A contour needs two different outputs.")
    pair = _outputs(likelihood, outputs, at, noise)
    ends = intervals(pair, [_drawn_to(likelihood.threshold(level, 2))])[0]
    if (fixed := ends[:, 0] == ends[:, 1]).any():
        raise InputError(f"Without noise, {outputs[fixed.argmax()]} has only one value here, so there is no contour.")
    across, up = _grid(ends, points)
    slopes = pair.watch(np.array([[0, 1]]))(np.array([0]), likelihood.best[None])[1][0]
    freedoms = np.hstack([slopes, np.diag(np.sqrt(pair.variances))]) / np.ptp(ends, axis=1)[:, None]
    dimensions = max(int(np.linalg.matrix_rank(freedoms, rtol=1e-9)), 1)
    # A region thinner than the grid would slip between its points.
    pair = pair._replace(variances=np.maximum(pair.variances, np.square(np.ptp(ends, axis=1) / points / 2)))
    if samples is None:
        statistic = joint(pair, np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)).reshape(points, points)
    else:
        statistic = samples.joint(_over(samples, pair, level), pair.variances, across, up)
    names, best = (outputs[0], outputs[1]), tuple(pair.at_fits()[0].tolist())
    return Contour(names, best, across, up, statistic, dimensions, level, likelihood.threshold(level, dimensions))


def confidence(likelihood: Likelihood, readings: Mapping[str, float], at: Point) -> float:
    values = np.array([list(readings.values())], np.float64)
    if not readings or not np.isfinite(values).all():
        raise InputError("Give a number for at least one output.")
    quantities = _outputs(likelihood, list(readings), at, True)
    if not quantities.variances.all():
        raise InputError(
            f"{list(readings)[quantities.variances.argmin()]} has no sensor. Give its `noise` to judge a reading."
        )
    return likelihood.level(joint(quantities, values)[0], len(readings))


def _outputs(likelihood: Likelihood, names: Sequence[str], at: Point, noise: bool) -> Quantities:
    simulator = likelihood.simulator
    which = np.array([simulator.output(name) for name in names])
    quantities = Quantities(likelihood, likelihood.variances(noise)[which], which, simulator.operating_point(at))
    if (undefined := np.isnan(quantities.at_fits()[0])).any():
        raise InputError(
            f"Cannot judge: the equation for {names[undefined.argmax()]} has no value at this operating point."
        )
    return quantities


def _over(samples: Samples, quantities: Quantities, level: float) -> Array:
    """(samples, quantities) the outputs that each sample gives."""
    if level > samples.level:
        raise InputError(f"These samples were drawn for levels up to {samples.level:g}. Draw them for {level:g}.")
    assert quantities.at is not None
    pieces = np.array_split(samples.positions, len(samples.positions) // 4096 + 1)
    return np.vstack(
        [quantities.likelihood.simulator.predict(quantities.at, piece)[:, quantities.which] for piece in pieces]
    )


def _traced(quantities: Quantities, threshold: float, points: int) -> tuple[Array, Array, Array]:
    """Each quantity's interval, and the values and statistics of so many points on its profile."""
    if not points:
        return intervals(quantities, [threshold])[0], *np.empty((2, len(quantities.which), 0))
    ends, drawn = intervals(quantities, [threshold, _drawn_to(threshold)])
    return ends, *curves(quantities, _grid(drawn, points))


def _grid(ends: Array, points: int) -> Array:
    return np.linspace(ends[..., 0], ends[..., 1], points, axis=-1)


def _drawn_to(threshold: float) -> float:
    """A curve runs well past its interval."""
    return 2 * threshold + 1


def _doubt(low: float, high: float, free: float, apart: float, pressure: float) -> str:
    if abs(pressure) > _PRESSED:
        return (
            f"The data push it past its {'upper' if pressure > 0 else 'lower'} bound, so this estimate and the bands "
            "are not to be trusted. Widen the bounds, or check the model."
        )
    near = _AT_BOUND * (high - low) + 1e-15
    at_low, at_high = low <= near, high >= 1 - near
    if at_low and at_high:
        return "The data cannot identify it: every value within its bounds fits."
    if free > 1 and high - low > 0.01:
        return "The data cannot identify it: only the bounds under `uncertain` limit it."
    if apart > 4 * free + 0.01:
        return "The data cannot identify it: values far apart fit equally well."
    if at_low or at_high:
        return (
            f"The interval ends at its {'lower' if at_low else 'upper'} bound, so the data limit it on one side only."
        )
    return ""
