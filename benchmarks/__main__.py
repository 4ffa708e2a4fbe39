"""Time offnominal beside its peers, as a Markdown table:  python -m benchmarks [AREA ...]"""

import importlib
import pkgutil
import statistics
import sys

from benchmarks import speed
from benchmarks.timing import best_seconds, seconds, spelled

ratios = []
print("| Work | offnominal | Peer | Peer's time | Times faster |\n|---|--:|---|--:|--:|")
for area in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(speed.__path__)]:
    for race in importlib.import_module(f"benchmarks.speed.{area}").races():
        if race.peer is None:
            (ours,), beside = [seconds(race.ours)] if race.once else best_seconds(race.ours, budget=3), " | "
        else:
            ours, peer = best_seconds(race.ours, race.peer)
            beside = f"{spelled(peer)} | {peer / ours:,.1f}"
            ratios += [peer / ours] * (area != "reading")
        print(f"| {race.work} | {spelled(ours)} | {race.peer_name} | {beside} |", flush=True)
if ratios:
    print(f"\nReading aside, the median ratio is {statistics.median(ratios):.1f} and the worst {min(ratios):.1f}.")
