"""The report, which has no peer."""

import offnominal
from benchmarks.timing import Race
from offnominal.report.detection import render
from tests.report.plant import faulty, plant


def races():
    model = offnominal.fit(plant(5000))
    for rows, events in ((2000, 1), (1_000_000, 500)):
        data = faulty(
            plant(rows, seed=1), "level", *((first, first + 60) for first in range(500, rows, rows // events))
        )
        result = model.detect(data)
        yield Race(f"report of {rows:,} rows, events: {len(result.events)}", lambda result=result: render(result))
