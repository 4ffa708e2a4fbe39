"""The tree searches:  python -m benchmarks.trees tables FOLDER | planted | deep | scaling PAGE.html

FOLDER holds the paper's three tables as fusion_*.csv. Times are processor seconds in a warm process.
"""

import sys
import time
from pathlib import Path

from benchmarks.planted import planted
from offnominal.fusion.search import search
from offnominal.report.page import Figure, Section, Table, page
from offnominal.tuning import read_cases


def timed(*arguments):
    started = time.process_time()
    return search(*arguments), time.process_time() - started


def tables(folder):
    for path in sorted(Path(folder).glob("fusion_*.csv")):
        best, seconds = timed(cases := read_cases(path), "enumerate")
        print(f"{path.name}: {best.trees_tried:,} trees in {seconds:.2f} s, cost {best.cost:g}: {best.tree}")
        for method in ("anneal", "greedy"):
            print(
                f"  {method}: {sum(search(cases, method, seed=seed).cost == best.cost for seed in range(100))} of 100"
            )


def recovery(deep, seeds):
    for independent in (False, True):
        for seed in seeds:
            tree, cases, held_out = planted(50, 100_000, deep, independent, seed)
            found, seconds = timed(cases)
            ratio, plain = (held_out.cost(one) / held_out.cost(tree) for one in (found.tree, tree.plain(tree.names)))
            print(
                f"{independent=} {seed=}: {ratio:.3f} times the planted cost (max {plain:.1f}), {seconds:.1f} s",
                flush=True,
            )


def scaling(path):
    sizes = {"enumerate": [3, 4, 5, 6], "anneal": [3, 5, 10, 20, 50], "greedy": [3, 5, 10, 20, 50]}
    rows = [[method, size, timed(planted(size, 10_000)[1], method)[1]] for method in sizes for size in sizes[method]]
    lines = [
        {"name": method, "x": sizes[method], "y": [row[2] for row in rows if row[0] == method]} for method in sizes
    ]
    layout = {
        "xaxis": {"title": {"text": "Detectors"}, "type": "log"},
        "yaxis": {"title": {"text": "Seconds"}, "type": "log"},
    }
    parts = [Figure({"data": lines, "layout": layout}), Table(["Search", "Detectors", "Seconds"], rows)]
    Path(path).write_text(page("Tree search", "Search time on 10,000 rows.", [Section("By size", parts)]), "utf-8")


if __name__ == "__main__":
    for warm in ("enumerate", "anneal"):
        search(planted(3, 50)[1], warm)
    jobs = {"planted": lambda: recovery(False, range(10, 13)), "deep": lambda: recovery(True, [12, 13])}
    (jobs | {"tables": tables, "scaling": scaling})[sys.argv[1]](*sys.argv[2:])
