"""Accuracy of `kalman` on simulated plants:  python -m benchmarks.kalman attacks|sensors|dynamax [SEEDS]"""

import sys
import tomllib
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import offnominal
from benchmarks.speed.kalman import TANK, fit
from offnominal.config import Choices, Config
from offnominal.plants import boiler
from offnominal.plants.boiler import Fault

RECOVERY = timedelta(minutes=10)  # the loops are still settling for this long after an attack


def attacks(seeds):
    for budget in (None, "1/day"):
        print(f"\nfalse_alarms = {budget}")
        _attacks(seeds, Config(Choices(**tomllib.loads(boiler.CONFIG), false_alarms=budget)))


def _attacks(seeds, config):
    """Each seed trains on its own day, then meets A101 to A108 in 8 hours, and another healthy day."""
    caught, false = Counter(), Counter()
    for seed in range(seeds):
        fused, faults = offnominal.fit(boiler.simulate(86_400, 3 * seed), config), boiler.attacks(seed)
        attacked, labels = boiler.simulate(boiler.ATTACK_SECONDS, 3 * seed + 1, faults), boiler.labels(faults).rows()
        result = fused.detect(attacked)
        scores = result.detector_scores().fill_nan(0)
        for start, end, _, what in labels:
            during = pl.col("time").is_between(start, end)
            caught[what, "fused"] += result.scores.filter(during)["alarm"].any()
            for name in fused.detectors:
                caught[what, name] += scores.filter(during)[name].max() > 1
        false["attacked"] += sum(
            not any(start <= event.start <= end + RECOVERY for start, end, *_ in labels) for event in result.events
        )
        for event in fused.detect(boiler.simulate(86_400, 3 * seed + 2)).events:
            false["healthy"] += 1
            false[f"healthy, led by {event.suspects[0].detector}"] += 1
    columns = [*fused.detectors, "fused"]
    print("| Attack |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for what in (fault.what for fault in faults):
        print(f"| {what} |", " | ".join(str(caught[what, column]) for column in columns), "|")
    print(f"False events in {seeds} attacked runs and {seeds} healthy days:", dict(false))


def sensors(seeds):
    """Three noise deviations on one sensor for 40 minutes: at once, or reached in 10 minutes."""
    circuit = tomllib.loads(Path("examples/boiler/circuit.toml").read_text())["detectors"]["circuit"]
    print(
        "| Equations | Sensor | Fault | Caught | Blamed | Median delay | Held | Cleared |\n|---|---|---|" + "--:|" * 5
    )
    for name, table in (("tank", TANK), ("circuit", circuit)):
        model = fit(boiler.simulate(86_400, 1000), table)
        for tag in table["measurements"]:
            size = 3 * boiler.NOISE[tag]
            for kind, rise in (("bias", 1), ("ramp", 600)):
                faults = [
                    Fault("", 1200, rise, tag, size, (), "ramp"),
                    Fault("", 1200 + rise, 2400 - rise, tag, size, ()),
                ]
                rows = [_outcome(model.detect(boiler.simulate(5400, seed, faults)), tag) for seed in range(seeds)]
                delay, blamed, held, cleared = np.transpose([row for row in rows if row] or [[np.nan] * 4])
                figures = (
                    f"{np.isfinite(delay).sum()} | {blamed.sum():g} | {np.median(delay):.0f} s | {held.mean():.0%}"
                )
                print(f"| {name} | {tag} | {kind} | {figures} | {cleared.sum():g} |")


def _outcome(result, tag):
    alarm = result.scores["alarm"].to_numpy()
    if not alarm[1200:3600].any():
        return None
    delay = int(np.argmax(alarm[1200:]))
    event = [event for event in result.events if event.start <= result.scores["time"][1200 + delay]][-1]
    return delay, event.suspects[0].tag == tag, alarm[1200 + delay : 3600].mean(), not alarm[3900:].any()


def dynamax(_):
    """A pendulum with two nonlinear sensors."""
    import jax
    import jax.numpy as jnp
    from dynamax import nonlinear_gaussian_ssm as peer

    from tests.detectors.kalman.test_filter import PENDULUM, PRIOR, pendulum, trace

    def move(state, u):
        return jnp.array([state[0] + 0.1 * state[1], 0.98 * state[1] - 0.3 * jnp.sin(state[0]) + u[0]])

    def sense(state, u):
        return jnp.array([jnp.sin(state[0]), state[1] + state[0] ** 2])

    jax.config.update("jax_enable_x64", True)
    tags, (variance, process, noise) = pendulum(200), (jnp.diag(jnp.array(part)) for part in PRIOR[1:])
    model = peer.ParamsNLGSSM(jnp.array(PRIOR[0]), variance, move, process, sense, noise)
    readings = jnp.array([tags["y"], tags["z"]]).T
    inputs = jnp.roll(tags["u"], 1)[:, None]  # dynamax's input leads into its row, and ours out of it
    for kind, theirs in (
        ("ekf", peer.extended_kalman_filter(model, readings, inputs)),
        ("ukf", peer.unscented_kalman_filter(model, readings, peer.UKFHyperParams(1.0, 2.0, 0.0), inputs)),
    ):
        gap = abs(trace(PENDULUM | {"filter": kind}, tags, *PRIOR).means - theirs.filtered_means).max()
        print(f"{kind}: largest difference {gap:.1e}; dynamax's last state {theirs.filtered_means[-1]}")


if __name__ == "__main__":
    {"attacks": attacks, "sensors": sensors, "dynamax": dynamax}[sys.argv[1]](int([*sys.argv, 20][2]))
