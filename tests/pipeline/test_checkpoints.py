import numpy as np
from polars.testing import assert_frame_equal

from offnominal.conformance import normal_plant
from offnominal.detectors import protocol
from offnominal.pipeline.checkpoints import Checkpoints
from offnominal.pipeline.findings import Window
from offnominal.pipeline.stream import Stream
from tests.samples import plant_model


def test_a_late_window_is_the_same_without_judging_all_before_it(monkeypatch):
    monkeypatch.setattr(protocol, "BLOCK_CELLS", 1)
    data = normal_plant(30_000, 1)
    result = plant_model().with_tree(None).detect(data)
    whole, judged, judge = result.trend("flow"), [], Stream.judge
    monkeypatch.setattr(Stream, "judge", lambda self, block: judged.append(len(block.time)) or judge(self, block))
    rows = [(8000, 8100), (28_000, 29_000)]
    found = result.trends([Window("flow", None, data["time"][first], data["time"][last]) for first, last in rows])
    for trend, (first, last) in zip(found, rows):
        assert_frame_equal(trend, whole[first : last + 1])
    assert sum(judged) < 10_000


def test_few_are_kept_and_they_stay_evenly_spread():
    checkpoints = Checkpoints()
    for stamp in range(100_000):
        checkpoints.offer(stamp, [{"seen": np.array([stamp])}])
    kept = np.unique(checkpoints.before(np.arange(100_000)))[1:]
    assert 32 <= len(kept) <= 64 and len(set(np.diff(kept))) == 1
    assert checkpoints.at(kept[5])[0]["seen"] == kept[5]
