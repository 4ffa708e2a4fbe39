import numpy as np
import polars as pl
import pytest

from offnominal import InputError
from offnominal.data.reading import read_table
from offnominal.data.survey import survey
from offnominal.data.table import Table
from offnominal.words import SECOND
from tests.samples import timed

RANDOM = np.random.default_rng(0)
ROWS = 1000


def mixed():
    return timed(
        np.arange(ROWS) * 10,
        flow=RANDOM.normal(5, 1, ROWS),
        total=1e6 + np.cumsum(RANDOM.uniform(0, 3, ROWS)),
        record=np.arange(ROWS) + 700.0,
        batch_level=np.arange(ROWS) % 50 * 0.3,
        serial=[f"S{row}" for row in range(ROWS)],
        mode=RANDOM.choice(["RUN", "STOP"], ROWS).tolist(),
        dead=np.full(ROWS, np.nan),
        setpoint=np.full(ROWS, 7.0),
        hourly=[1.0 + row % 7 if row % 360 == 0 else None for row in range(ROWS)],
    )


def test_each_tag_gets_its_role():
    found = survey(read_table(mixed()))
    tags = {tag.name: tag for tag in found.schema.tags}
    assert set(found.left_out) == {"record", "serial", "dead"}
    assert [name for name, tag in tags.items() if tag.counter] == ["total"]
    assert tags["mode"].states == ("RUN", "STOP")
    assert found.constant == ["setpoint"]
    assert tags["hourly"].hold == 3 * 3600 * SECOND
    assert tags["flow"].hold == 100 * SECOND


def test_chunks_give_what_the_whole_gives():
    frame = read_table(mixed()).frame()
    assert survey(Table("", lambda: frame.iter_slices(77))) == survey(read_table(frame))


@pytest.mark.parametrize(
    ("seconds", "step"),
    [
        (np.arange(500) * 7, 7),
        (np.arange(500) * 60 + RANDOM.uniform(0, 2, 500), 60),
        (np.flatnonzero(RANDOM.random(600) > 0.25), 1),
        (np.r_[np.arange(200), 1e6 + np.arange(200), 3e9], 1),
    ],
)
def test_the_step_is_the_loggers(seconds, step):
    found = survey(read_table(timed(seconds, a=RANDOM.normal(size=len(seconds)))))
    assert found.schema.step == step * SECOND
    assert found.rows < 700


def test_tags_polled_in_turn_share_a_row():
    polled = [timed(np.arange(300) * 5 + tag / 10, **{f"t{tag}": RANDOM.normal(size=300)}) for tag in range(8)]
    assert survey(read_table(pl.concat(polled, how="diagonal"))).schema.step == 5 * SECOND


def test_a_step_that_makes_a_huge_grid_is_refused():
    with pytest.raises(InputError, match="longer --step"):
        survey(read_table(timed(np.arange(1000) * 3600, a=RANDOM.normal(size=1000))), step=1000)


def test_a_mistyped_ignore_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match='Did you mean "record"'):
        survey(read_table(mixed()), ignore=["recrod"])


def test_a_counter_is_told_within_runs_whatever_their_order(tmp_path):
    for name, start in (("a", 900.0), ("b", 700.0)):
        pl.DataFrame({"time_s": range(100), "hours": start + np.arange(100) / 3}).write_csv(tmp_path / f"{name}.csv")
    assert survey(read_table(tmp_path)).schema.tags[0].counter
