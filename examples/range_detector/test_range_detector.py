import polars as pl
import pytest

from offnominal import conformance

FAULT = pl.when(pl.int_range(400).is_between(200, 260)).then(300).otherwise(0)
CASE = conformance.Case(
    train=conformance.normal_plant(1500, seed=0),
    test=conformance.normal_plant(400, seed=1).with_columns(pl.col("flow") + FAULT),
    config='[detectors.ranges]\nkind = "range"',
)


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_it_conforms(check):
    check(CASE)
