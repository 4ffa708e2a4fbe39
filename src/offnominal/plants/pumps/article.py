"""The figures of the article on anomaly detection at siminns.com, drawn anew from ten past operating points."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from offnominal.detectors.surrogate import Surrogate
from offnominal.detectors.surrogate.answers import Profile
from offnominal.detectors.surrogate.sampling import Samples
from offnominal.detectors.surrogate.simulator import point_text
from offnominal.files import write_atomically
from offnominal.plants.pumps import network, readings
from offnominal.report.bands import contour_figure, curve_figure, parameter_section, sample_figure
from offnominal.report.page import Figure, Section, page
from offnominal.words import listing, number
lazy from offnominal.model import Model
lazy from offnominal.result import Result

_HISTORY_ROWS, _LEVEL = 10, 0.98
_SLOW = {"COLLECTOR": 1.5} | dict.fromkeys(network.numbered("SPEED", 4), 2450.0)
_MIXED = _SLOW | {"SPEED1": 2750.0, "SPEED3": 2850.0}


def write_figures(sources: Mapping[str, float], seed: int, folder: Path, model: Model, _: Result) -> list[str]:
    fitted, sensors = model.detectors["pumps"], readings.noise()
    assert isinstance(fitted, Surrogate)
    history = readings.healthy(np.random.default_rng(seed), _HISTORY_ROWS, sources, sensors)
    pumps = fitted.given(history, list(sensors)).but(level=_LEVEL)
    blind = pumps.given(history, network.numbered("PRESSURE", 4))
    few, usual, many = (pumps.sample(size) for size in (2500, 10_000, 25_000))
    methods = {"data comparison": None, "sampling": usual}
    sparse = {"data comparison": None, "25,000 samples": many, "2,500 samples": few}

    def curves(sets: Mapping[str, Samples | None], noise: bool, caption: str) -> Figure:
        found = {name: pumps.profile("FLOW", _MIXED, noise=noise, samples=used) for name, used in sets.items()}
        return curve_figure(pumps, found, caption)

    def contours(outputs: list[str], noise: bool, caption: str) -> Figure:
        found = {name: pumps.contour(outputs, _MIXED, noise=noise, samples=used) for name, used in methods.items()}
        return contour_figure(pumps, found, caption)

    truth = network.simulate(**_MIXED, **sources)["FLOW"]
    lopsided = max((pumps.profile(name, _SLOW, noise=False) for name in fitted.subjects if "FLOW" in name), key=_skew)
    parts: dict[str, list[str | Figure]] = {
        "The sample set": [sample_figure(usual, list(sources))],
        "Both methods, without and with sensor noise": [
            f"The collector's flow in l/min at {point_text(_MIXED)}. The physics model gives {truth:.2f}.",
            curves(methods, False, "Without noise: where the true flow lies."),
            curves(methods, True, f"With noise of {readings.FLOW_NOISE} l/min: where its next reading will lie."),
        ],
        "Sparse samples": [curves(sparse, False, "Sampling lies inside data comparison, and closes on it.")],
        "An asymmetric case": [
            f"At {point_text(_SLOW)}, {lopsided.name} may lie {number(lopsided.best - lopsided.low)} l/min below its "
            f"best fit or {number(lopsided.high - lopsided.best)} above. The pump curves bend and the source pressures "
            "have bounds, which Gaussian noise added to the best fit would not show.",
            curve_figure(pumps, {"data comparison": lopsided}),
        ],
        "Two outputs": [
            contours(["FLOW", "PRESSURE1"], True, "The collector's flow (l/min) and line 1's pressure (kPa), as read."),
            contours(["FLOW", "FLOW2"], False, "The collector's flow and line 2's, without noise."),
        ],
    }
    sections = [
        parameter_section(pumps, pumps.parameters(), "Source pressures, from the collector's flow and four pressures"),
        parameter_section(blind, blind.parameters(), "Source pressures, without the flow meter"),
        *(Section(title, contents) for title, contents in parts.items()),
    ]
    simulator = fitted.likelihood.simulator
    facts = [
        ("True source pressures", f"{listing([f'{value:.2f}' for value in sources.values()])} atm"),
        ("Surrogate's error in FLOW", f"{simulator.error[simulator.output('FLOW')]:.2f} l/min"),
    ]
    lead = "What ten past operating points say about four unmeasured source pressures, and about the next reading."
    write_atomically(
        folder / "bands.html", page("Confidence bands for the pump network", lead, sections, facts=facts).encode()
    )
    return ["", f"Parameter profiles, samples, bands and contours: {folder / 'bands.html'}"]


def _skew(profile: Profile) -> float:
    """How far from the middle of its band the best fit lies; but one at the very edge shows only half a curve."""
    skew = abs(profile.high + profile.low - 2 * profile.best) / (profile.high - profile.low)
    return skew if skew < 0.8 else 0.0
