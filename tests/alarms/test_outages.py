from datetime import timedelta

import numpy as np

from offnominal.conformance import normal_plant
from tests.samples import changed, plant_model

HEALTHY = normal_plant(600, 1)
TIME = HEALTHY["time"]


def test_bad_and_stale_readings_are_data_events_without_alarm():
    result = plant_model().detect(changed(changed(HEALTHY, "flow", 100, 150, np.nan), "amps", 400, 599, None))
    bad, stale = result.events
    assert (bad.kind, bad.start, bad.end, bad.tags, bad.suspects) == ("data", TIME[100], TIME[150], ("flow",), [])
    assert (stale.summary, stale.start, stale.end) == ("amps stopped reporting", TIME[410], None)
    assert not result.scores["alarm"].any()


def test_tags_that_fail_together_share_an_event():
    (event,) = (
        plant_model().detect(changed(changed(HEALTHY, "flow", 100, 150, np.nan), "amps", 105, 170, np.nan)).events
    )
    assert (event.tags, event.end) == (("flow", "amps"), TIME[170])


def test_silence_is_a_data_event_until_readings_return():
    monitor = plant_model().monitor()
    monitor.update(HEALTHY[:100])
    short = monitor.advance(TIME[101])
    assert (short.scores["time"].to_list(), short.events) == (TIME[100:102].to_list(), [])
    (silent,) = monitor.advance(TIME[99] + timedelta(minutes=2)).events
    assert (silent.kind, silent.end) == ("data", None)
    assert monitor.advance(TIME[99] + timedelta(minutes=3)).events == [silent]
    (ended,) = monitor.update(HEALTHY[400:]).events
    assert (ended.id, ended.end) == (silent.id, TIME[400])
