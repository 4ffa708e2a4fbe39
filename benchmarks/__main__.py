"""Time offnominal beside its peers, as a Markdown table:  python -m benchmarks [AREA ...]"""

import importlib
import pkgutil
import sys

from benchmarks import speed
from benchmarks.timing import best_seconds

print("| Work | offnominal | Peer | Peer's time | Times faster |\n|---|--:|---|--:|--:|")
for area in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(speed.__path__)]:
    for race in importlib.import_module(f"benchmarks.speed.{area}").races():
        ours = best_seconds(race.ours)
        peer = best_seconds(race.peer) if race.peer else None
        beside = f"{peer:.3g} s | {peer / ours:.1f}" if peer else " | "
        print(f"| {race.work} | {ours:.3g} s | {race.peer_name} | {beside} |", flush=True)
