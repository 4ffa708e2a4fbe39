"""Faults put into one of 86 simulated tags for 600 rows:  python -m benchmarks.injection [TRIALS]"""

import sys

import numpy as np

import offnominal
from benchmarks.synthetic import linked_plant, with_readings
from offnominal.evaluate.faults import inject

FIRST, STOP, ROWS = 400, 1000, 1100
KINDS = {  # the fault, its size in noise deviations, and whether another tag is far off already
    "bias of 1 deviation": ("bias", 1, False),
    "bias of 5 deviations": ("bias", 5, False),
    "drift to 2 deviations": ("drift", 2, False),
    "noise of 2 deviations": ("noise", 2, False),
    "noise of 4 deviations": ("noise", 4, False),
    "frozen": ("freeze", 0, False),
    "replayed": ("replay", 0, False),
    "flipped state": ("flip", 0, False),
    "second fault of 3 deviations": ("bias", 3, True),
}


def trial(model, kind, seed):
    """The event that begins during the fault and blames its tag first, if there is one; and all the events."""
    fault, size, second = KINDS[kind]
    frame, noises = linked_plant(ROWS, seed)
    random = np.random.default_rng(seed)
    tag, other = random.permutation(list(noises))[:2]
    if fault == "flip":
        tag = random.choice([name for name in frame.columns[1:] if name not in noises])
    if second:
        standing = inject(frame[other].to_numpy(), "bias", 100, ROWS, random.choice([4, 20, 300]) * noises[other])
        frame = with_readings(frame, other, standing)
    frame = with_readings(frame, tag, inject(frame[tag].to_numpy(), fault, FIRST, STOP, size * noises.get(tag, 0)))
    events = model.detect(frame).events
    during = [event for event in events if frame["time"][FIRST] <= event.start < frame["time"][STOP]]
    return during[0] if during and during[0].suspects[0].tag == tag else None, events


if __name__ == "__main__":
    model = offnominal.fit(linked_plant(20_000, 0)[0])
    seeds = range(1, 1 + int(sys.argv[1] if len(sys.argv) > 1 else 100))
    print("| Fault | Caught and rightly blamed | Called a sensor fault | Events in a run |\n|---|--:|--:|--:|")
    for kind in KINDS:
        found, events = zip(*(trial(model, kind, seed) for seed in seeds))
        caught = np.mean([event is not None for event in found])
        sensor = np.mean([event is not None and event.kind == "sensor" for event in found])
        print(f"| {kind} | {caught:.0%} | {sensor:.0%} | {np.mean([len(run) for run in events]):.2f} |", flush=True)
    print(f"\nFalse events in 100,000 healthy rows: {len(model.detect(linked_plant(100_000, 1000)[0]).events)}")
