"""What an engineer knows about the grid, as tables of a config."""

import json

import numpy as np

from offnominal.plants.grid.network import Network

CONTEXT = ("forecast*", "out*")
LIMITS = [rule for area in "123" for rule in (f"abs(ACE{area}) <= 0.05", f"abs(change(f{area}, 15s)) <= 1")]
FORECASTS = [f"L{area} == forecast{area}" for area in "123"]
# An attack stops at a stroke, and so should its alarm. Each load step moves the level of many tags for a moment.
NEURAL = {"kind": "neural", "window": 4, "smoothing": 1, "level_weight": 0.5}
_FUSION = """
# A broken limit or law alarms alone. A forecast can be wrong, so it and the network must agree.
[fusion]
tree = "max(limits, physics, min(forecast, network))"
"""


def physics(network: Network) -> dict:
    """The laws, as settings of an `invariant` detector, which is left to fit the biases and the schedule."""
    trips = [f"out{network.lines[line]}" for line in network.trippable]
    rules: list = ["P12 + P21 == 0", "P23 + P32 == 0", "P31 + P13 == 0"]
    rules += [{"rule": f"f{a} == f{b}", "when": "settled"} for a, b in ("12", "23", "31")]
    rules += ["G1 - L1 == P12 - P31", "G2 - L2 == P23 - P12", "G3 - L3 == P31 - P23"]
    rules += [f"ACE{a} == P{a}{b} + P{a}{c} - S{a} + B{a} * (f{a} - 60)" for a, b, c in ("123", "213", "312")]
    parameters = {f"{name}{area}": start for name, start in (("B", 0.3), ("S", 0.0)) for area in "123"}
    if network.metered:  # what flows into a bus with neither load nor generation flows out again
        for signs in network.incidence.T[(network.load == 0) & (network.generation == 0)]:
            sides = (" + ".join(f"F{line}" for line in np.array(network.lines)[signs == way]) for way in (1, -1))
            rules.append(" == ".join(side or "0" for side in sides))
    else:  # the angles across the ties add up to nothing
        x12, x23, x31 = 1 / (np.abs(network.in_tie).T @ (1 / network.reactance))
        loop = f"{x12:.4g} * P12 + {x23:.4g} * P23 + {x31:.4g} * P31 == 0"
        rules.append({"name": "loop of ties", "rule": loop, "when": "trips == 0"})
    definitions = {"trips": " + ".join(trips), "settled": "change(trips, 20s) == 0"}
    return {"rules": rules, "parameters": parameters, "definitions": definitions}


def all_rules(network: Network) -> dict:
    laws = physics(network)
    return laws | {"rules": LIMITS + laws["rules"] + FORECASTS}


def fused_config(network: Network, seed: int) -> str:
    detectors = config(
        limits={"kind": "invariant", "rules": LIMITS},
        physics={"kind": "invariant"} | physics(network),
        forecast={"kind": "invariant", "rules": FORECASTS},
        # Its job here is to second the forecast, and an imitated load shows only in the levels.
        network=NEURAL | {"model": "pc-vae-lstm", "like": "physics", "level_weight": 1, "seed": seed},
    )
    return detectors + _FUSION


def config(**detectors: dict) -> str:
    """The text of a config with these detectors."""
    lines = [f"context = {json.dumps(CONTEXT)}"]
    for name, table in detectors.items():
        lines += ["", f"[detectors.{name}]", *(f"{key} = {_toml(value)}" for key, value in table.items())]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[\n" + "".join(f"    {_toml(item)},\n" for item in value) + "]"
    return json.dumps(value)
