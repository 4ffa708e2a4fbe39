"""False events on healthy simulated data, as a multiple of the budget:  python -m benchmarks.budget"""

import numpy as np

import offnominal
from benchmarks.synthetic import linked_plant, station
from offnominal.conformance import normal_plant
from offnominal.fusion.calibration import false_events

PERIOD_ROWS, TEST_PERIODS, SEEDS = 3600, 30, 10
PLANTS = {  # and a budget of one false event in that many rows
    "4 tags": (normal_plant, "1/hour"),
    "24 tags, some on/off": (lambda rows, seed: linked_plant(rows, seed, 24)[0], "1/hour"),
    "a station with six modes": (station, "1/300h"),
}


def over_budget(plant, budget, periods, seed):
    model = offnominal.fit(plant(periods * PERIOD_ROWS, seed), false_alarms=budget)
    alarm = model.detect(plant(TEST_PERIODS * PERIOD_ROWS, 1000 + seed)).scores["alarm"].to_numpy()
    return false_events(alarm) / TEST_PERIODS


if __name__ == "__main__":
    print("| Plant | Training of 5 budget periods | Of 20 |\n|---|--:|--:|")
    for name, (plant, budget) in PLANTS.items():
        found = [[over_budget(plant, budget, periods, seed) for seed in range(SEEDS)] for periods in (5, 20)]
        cells = (f"{np.mean(own):.2f} ({min(own):.1f} to {max(own):.1f})" for own in found)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
