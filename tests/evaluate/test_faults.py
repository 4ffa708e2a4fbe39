import numpy as np
import pytest

from offnominal import InputError
from offnominal.evaluate.faults import inject, noise_deviation


@pytest.mark.parametrize(
    ("fault", "expected"),
    [("bias", [10, np.nan, 12]), ("drift", [6, np.nan, 12]), ("freeze", [3, np.nan, 3]), ("replay", [1, np.nan, 3])],
)
def test_a_fault_changes_only_its_rows_of_a_copy(fault, expected):
    readings = np.array([1, 2, 3, 4, np.nan, 6, 7])
    np.testing.assert_array_equal(inject(readings, fault, 3, 6, size=6), [1, 2, 3, *expected, 7])
    assert readings[3] == 4


def test_a_flip_swaps_states_even_of_a_tag_that_never_changed():
    assert inject(np.array([1, 2, 2, 1]), "flip", 1, 4).tolist() == [1, 1, 1, 2]
    assert inject(np.ones(3), "flip", 1, 2).tolist() == [1, 0, 1]


def test_added_noise_has_the_deviation_asked_for():
    assert noise_deviation(inject(np.arange(5000) / 100, "noise", 0, 5000, size=3)) == pytest.approx(3, rel=0.05)


def test_a_freeze_with_nothing_to_hold_is_refused():
    with pytest.raises(InputError, match="needs a reading before"):
        inject(np.ones(5), "freeze", 0, 3)
