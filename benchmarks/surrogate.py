"""Accuracy of the `surrogate` detector on the pump network:  python -m benchmarks.surrogate [LINES [TRIALS [ROWS]]]

Each trial draws source pressures, ROWS past operating points and a new one. Every truth and every reading comes from
the physics model, never from the surrogate.
"""

import sys

import numpy as np

from offnominal.data.block import Block
from offnominal.data.schema import Schema, Tag
from offnominal.detectors.surrogate import Surrogate, SurrogateSettings
from offnominal.detectors.training import Training
from offnominal.plants.pumps import network, readings

AT = {"COLLECTOR": 1.5, "SPEED1": 2750, "SPEED2": 2450, "SPEED3": 2850, "SPEED4": 2450}


def block(tags):
    values = np.column_stack([tags[name] for name in sorted(tags)])
    return Block(np.arange(len(values)), values, np.zeros(values.shape, np.uint8))


def fitted(lines=4, rows=10, line_meters=False):
    """The detector, and the true source pressures behind its history."""
    generator, noise = np.random.default_rng(0), readings.noise(lines, line_meters)
    sources = readings.source_pressures(generator, lines)
    tags = readings.healthy(generator, rows, sources, noise)
    settings = SurrogateSettings(
        uncertain=network.source_ranges(lines),
        known=network.known_ranges(lines),
        function="offnominal.plants.pumps:simulate",
        samples=1000 if lines <= 4 else 8500 * lines // 40,
        noise=noise,
    )
    schema = Schema(tags=tuple(Tag(name=name) for name in sorted(tags)), step=1, gap=10)
    return Surrogate.fit(settings, Training.of(schema, block(tags))).detector, sources


def surrogate_error(detector, lines, points=5000):
    simulator, generator = detector.likelihood.simulator, np.random.default_rng(1)
    known, positions = readings.operating_points(generator, points, lines), generator.random((points, lines))
    truth = network.simulate(**known, **dict(zip(simulator.uncertain, simulator.in_units(positions).T)))
    misses = simulator.predict(np.column_stack(list(known.values())), positions) - np.column_stack(list(truth.values()))
    error = np.sqrt(np.square(misses).mean(axis=0))
    return {
        "collector flow": error[0],
        "worst line flow": error[1 : lines + 1].max(),
        "worst pressure": error[lines + 1 :].max(),
    }


def coverage(detector, lines, trials, rows):
    generator, noise, hits = np.random.default_rng(2), readings.noise(lines), []
    for _ in range(trials):
        sources = readings.source_pressures(generator, lines)
        pump = detector.given(readings.healthy(generator, rows, sources, noise))
        at = {name: values[0] for name, values in readings.operating_points(generator, 1, lines).items()}
        truth, read = network.simulate(**at, **sources), readings.measure(generator, at | sources, noise)
        noisy, clean = (pump.profile("FLOW", at, noise=wanted, points=0) for wanted in (True, False))
        hits.append(
            {
                "a reading of FLOW": noisy.low <= read["FLOW"] <= noisy.high,
                "FLOW without noise": clean.low <= truth["FLOW"] <= clean.high,
                "FLOW and PRESSURE1 jointly": pump.confidence({name: read[name] for name in ("FLOW", "PRESSURE1")}, at)
                <= 0.95,
                "all sensors jointly": pump.confidence(read, at) <= 0.95,
            }
        )
        if lines <= 4:
            hits[-1]["a source pressure"] = np.mean(
                [found.low <= sources[found.name] <= found.high for found in pump.parameters(points=0)]
            )
    return {name: np.mean([hit[name] for hit in hits]) for name in hits[0]}


def main(lines=4, trials=1000, rows=10):
    detector, _ = fitted(lines)
    for name, error in surrogate_error(detector, lines).items():
        print(f"Surrogate error, {name}: {error:.2g}")
    for name, share in coverage(detector, lines, trials, rows).items():
        print(f"Coverage at 95% over {trials} trials, {name}: {share:.1%}")
    if lines == 4:
        exact = detector.profile("FLOW", AT, noise=False)
        for size in (250, 2500, 25_000, 250_000):
            band = detector.profile("FLOW", AT, noise=False, samples=detector.sample(size))
            inside = exact.low <= band.low and band.high <= exact.high
            print(f"{size} samples: {(band.high - band.low) / (exact.high - exact.low):.1%} as wide; inside: {inside}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
