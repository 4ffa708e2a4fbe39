"""What goes wrong with the boiler. Seeds change the times, sizes and directions."""

import numpy as np

from offnominal.plants.boiler.circuit import Fault

DEMO_SECONDS, ATTACK_SECONDS = 9 * 3600, 8 * 3600
_PRESSURE, _FLOW, _LEVEL = ("PIT01", "PCV01D", "PCV01Z"), ("FT03", "FCV03D", "FCV03Z"), ("LIT01", "FT01", "FT03")

# The first eight of HAI 23.05's test set, with its times, durations and targets. It gives no sizes.
_ATTACKS = [
    Fault("A101 pressure set-point moved", 1504, 238, "pressure set-point", 0.3, _PRESSURE),
    Fault("A102 the same, PIT01 faked", 5701, 199, "pressure set-point", 0.3, _PRESSURE, faked=("PIT01",)),
    Fault("A103 pressure valve forced", 9137, 157, "PCV01D", 5, _PRESSURE),
    Fault("A104 the same, PIT01 faked", 12064, 165, "PCV01D", 5, _PRESSURE, faked=("PIT01",)),
    Fault("A105 pressure valve forced in bursts", 16981, 162, "PCV01D", 5, _PRESSURE, "bursts"),
    Fault(
        "A106 set-point, two sensors faked", 20161, 198, "pressure set-point", 0.3, _PRESSURE, faked=("PIT01", "FT01")
    ),
    Fault("A107 pressure set-point moved slowly", 24421, 605, "pressure set-point", 0.3, _PRESSURE, "swell"),
    Fault("A108 flow set-point moved", 27315, 97, "flow set-point", 150, _FLOW),
]
_DEMO = [
    Fault("the tank leaks", 0, 900, "leak", 60, _LEVEL),
    Fault("the pump loses head", 0, 600, "pump head", -0.3, _PRESSURE),
    Fault("the inflow meter reads high", 0, 600, "FT01", 30, ("FT01",)),
    Fault("the pressure reading freezes", 0, 600, "PIT01", 0, ("PIT01",), "frozen"),
    Fault("the outlet valve is forced, and its meter faked", 0, 180, "FCV03D", 5, _FLOW, faked=("FT03",)),
    Fault("the pressure valve is forced in bursts", 0, 180, "PCV01D", 5, _PRESSURE, "bursts"),
    Fault("the level reading is faked, drifting slowly", 0, 900, "LIT01", 9, ("LIT01",), "creep"),
]


def attacks(seed: int) -> list[Fault]:
    """A101 to A108, for a run of ATTACK_SECONDS."""
    random = np.random.default_rng(seed)
    return [fault._replace(size=fault.size * random.uniform(0.8, 1.3) * random.choice([-1, 1])) for fault in _ATTACKS]


def demo_faults(seed: int) -> list[Fault]:
    """Process faults, sensor faults and attacks in any order, for a run of DEMO_SECONDS."""
    random = np.random.default_rng(seed)
    slot = (DEMO_SECONDS - 1800) // len(_DEMO)
    return [
        _DEMO[pick]._replace(
            start=1800 + place * slot + int(random.integers(900)), size=_DEMO[pick].size * random.uniform(0.8, 1.3)
        )
        for place, pick in enumerate(random.permutation(len(_DEMO)))
    ]
