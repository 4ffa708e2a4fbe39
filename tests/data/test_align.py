import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from offnominal.data.block import Quality, join
from offnominal.data.clock import Clock
from offnominal.data.feed import Feed
from offnominal.data.reading import read_table
from offnominal.data.schema import Schema, Tag
from offnominal.words import SECOND
from tests.samples import START, at, timed

ORIGIN = Clock().stamp(START)


def schema(step=1, gap=5, slack=0.0, hold=10, **roles):
    tags = tuple(Tag(name=name, hold=hold * SECOND, **roles.get(name, {})) for name in "ab")
    return Schema(tags=tags, step=step * SECOND, gap=gap * SECOND, slack=int(slack * SECOND))


def aligned(layout, *frames, rows=7):
    """The rows, their seconds, and the seconds at which stretches begin."""
    feed, blocks, begins = Feed(layout, rows), [], []
    for frame in frames:
        for closed in feed.table(read_table(frame), final=frame is frames[-1]):
            blocks.append(join([closed.block]))
            begins += [(closed.block.time[0] - ORIGIN) / SECOND] * closed.begins
    block = join(blocks)
    return block, ((block.time - ORIGIN) / SECOND).tolist(), begins


@pytest.mark.parametrize("seed", range(20))
def test_rows_equal_an_as_of_join_however_the_readings_are_cut(seed):
    random = np.random.default_rng(seed)
    seconds = np.r_[0, np.cumsum(random.uniform(0.01, 4, 200).round(3))]
    tags = {name: random.choice([None, None, np.nan, 1.0, 2.0, 3.0], len(seconds)).tolist() for name in "ab"}
    frame = timed(seconds, **tags)
    cuts = [0, *np.sort(random.choice(np.arange(1, 200), 6, replace=False)), 201]
    block, rows, begins = aligned(schema(hold=1000), *(frame[a:b] for a, b in zip(cuts, cuts[1:])), rows=seed + 1)

    assert rows == list(range(int(np.ceil(seconds[-1])) + 1))
    assert begins == [0]
    for column, name in enumerate("ab"):
        expected = timed(rows).join_asof(frame.select("time", name).drop_nulls(), on="time")[name]
        assert_array_equal(block.values[:, column], expected.fill_null(np.nan))


def test_a_bad_reading_is_never_held_over_and_an_old_one_goes_stale():
    frame = timed(range(9), a=[None, 1.0, None, np.nan, None, 2.0, 2.0, 2.0, 2.0], b=[5.0, *[None] * 7, np.inf])
    block, _, _ = aligned(schema(hold=5), frame)
    assert [Quality(code).name for code in block.quality[:6, 0]] == ["ABSENT", "FRESH", "HELD", "BAD", "BAD", "FRESH"]
    assert [Quality(code).name for code in block.quality[4:, 1]] == ["HELD", "HELD", "STALE", "STALE", "BAD"]
    assert_array_equal(block.values[:6, 0], [np.nan, 1, 1, np.nan, np.nan, 2])


def test_a_gap_makes_no_rows_and_only_a_tag_logged_on_change_crosses_it():
    frame = timed([0, 1, 2, 9, 10], a=[1.0, 2.0, 3.0, None, 4.0])
    block, rows, begins = aligned(schema(), frame)
    assert (rows, begins) == ([0, 1, 2, 9, 10], [0, 9])
    assert block.quality[3, 0] == Quality.ABSENT
    assert aligned(schema(hold=100), frame)[0].values[3, 0] == 3


def test_a_wild_stamp_costs_one_row():
    assert aligned(schema(), timed([0, 1, 2, 3e9], a=[1.0] * 4))[1] == [0, 1, 2, 3e9]


def test_a_live_feed_recovers_from_a_stamp_far_in_the_future():
    frames = [timed(seconds, a=[1.0] * len(seconds)) for seconds in ([0, 1], [3e9], [2, 3])]
    block, rows, _ = aligned(schema(), *frames)
    assert rows == [0, 1, 3e9, 2, 3]
    assert not np.isnan(block.values[:, 0]).any()


def test_faster_data_is_sampled_at_the_models_step():
    block, rows, _ = aligned(schema(step=10, gap=50, slack=0.5), timed(range(31), a=np.arange(31.0)))
    assert rows == block.values[:, 0].tolist() == [0, 10, 20, 30]


def test_slower_data_is_held_once_its_pace_is_known():
    block, rows, begins = aligned(schema(), timed([0, 20, 40, 60], a=[1.0, 2.0, 3.0, 4.0]))
    assert begins == [0, 20]
    assert rows == [0, *range(20, 61)]
    assert block.values[1:, 0].tolist() == [2] * 20 + [3] * 20 + [4]


def test_a_jittering_or_drifting_logger_keeps_its_own_stamps():
    seconds = (np.arange(300) * 1.01 + np.random.default_rng(0).uniform(0, 0.1, 300)).round(3)
    block, rows, _ = aligned(schema(slack=0.2), timed(seconds, a=np.arange(300.0)))
    assert rows == pytest.approx(seconds)
    assert block.values[:, 0].tolist() == list(range(300))


def test_a_counter_gives_its_rise_through_a_missed_row_and_a_reset():
    frame = timed(range(7), a=[100.0, 102.0, None, 108.0, 1.0, 5.0, 5.0])
    assert_array_equal(aligned(schema(a={"counter": True}), frame)[0].values[:, 0], [np.nan, 2, 2, 3, 3, 4, 0])


def test_text_states_get_codes_and_new_ones_count_on():
    feed = Feed(schema(a={"states": ("RUN", "STOP")}), 10)
    frame = timed(range(5), a=["STOP", "TRIP", None, "", "RUN"], b=["1.5", "ON", "what", None, "2"])
    (closed,) = feed.table(read_table(frame), final=True)
    assert_array_equal(closed.block.values[:, 0], [1, 2, 2, np.nan, 0])
    assert feed.coder.reading("a", 2.0) == "TRIP"


def test_a_pushed_row_closes_when_its_last_tag_is_in():
    feed = Feed(schema(), 10)

    def push(second, **readings):
        return [block.values.tolist() for block, *_ in feed.push(ORIGIN + second * SECOND, readings)]

    assert push(0, a=1) == []
    assert push(0, b=2, extra=9) == [[[1, 2]]]
    assert push(1, a=3, b=None) == [[[3, 2]]]
    assert push(2, b=4) == []
    assert push(3, a=5, b=6) == [[[3, 4], [5, 6]]]
    assert push(1, a=7, b=7) == []
    assert push(4, a=None, b=None) == [[[5, 6]]]
    assert feed.aligner.late == 1


def test_a_log_line_joins_the_first_row_at_or_after_it():
    table = read_table(timed(range(4), a=[1.0] * 4))
    lines = pl.DataFrame({"time": [at(0.5), at(1), at(3.2)], "key": [None] * 3, "text": list("xyz")})
    table = type(table)(table.name, table.chunks, lines=lines.cast({"key": pl.String}))
    block = join([join([closed.block]) for closed in Feed(schema(), 2).table(table, final=True)])
    assert block.lines.select("row", "text").rows() == [(1, "x"), (1, "y"), (4, "z")]
