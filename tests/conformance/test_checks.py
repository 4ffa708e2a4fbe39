import polars as pl
import pytest

from offnominal import conformance
from offnominal.conformance import Case, normal_plant

FLAWS = {
    conformance.catches_the_fault: "blind",
    conformance.parts_add_up: "loose parts",
    conformance.is_causal: "looks ahead",
    conformance.any_cutting_gives_the_same: "forgets between blocks",
    conformance.restored_state_gives_the_same: "state outside the dict",
    conformance.column_order_is_free: "favours one column",
    conformance.units_change_nothing: "absolute floor",
    conformance.missing_is_not_zero: "missing is zero",
    conformance.nothing_reaches_across_a_gap: "remembers across gaps",
    conformance.saving_changes_nothing: "unsaved field",
    conformance.every_run_is_the_same: "unseeded",
}


def case(config):
    fault = pl.when(pl.int_range(400).is_between(200, 260)).then(300).otherwise(0)
    return Case(normal_plant(1500, 0), normal_plant(400, 1).with_columns(pl.col("flow") + fault), config)


SOUND = case('detectors.x.kind = "breakable"')
DEFAULT = case("")


@pytest.fixture(autouse=True)
def breakable(install_detector):
    install_detector("breakable", "tests.conformance.broken:Breakable")


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_check_passes_a_sound_detector_and_fails_a_broken_one(check):
    check(SOUND)
    with pytest.raises(AssertionError):
        check(case(f'detectors.x = {{kind = "breakable", flaw = "{FLAWS[check]}"}}'))


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_the_default_model_conforms(check):
    check(DEFAULT)
