import pytest

from offnominal import InputError
from offnominal.words import SECOND, duration, listing, number, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("30s", 30), ("10 mins", 600), ("1.5H", 5400), ("week", 604_800), ("2m", 120)]
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds * SECOND


@pytest.mark.parametrize("text", ["10", "", "fast", "-1s", "999999999 years"])
def test_other_text_is_no_duration(text):
    with pytest.raises(InputError):
        parse_duration(text)


def test_durations_are_said_in_a_handy_unit():
    said = [duration(seconds * SECOND) for seconds in (0.25, 1, 90, 3600, 302_400)]
    assert said == ["250 milliseconds", "1 second", "90 seconds", "1 hour", "3.5 days"]


def test_a_number_shows_the_difference_that_matters():
    assert [number(1.9), number(50.0123), number(50.0123, 0.02), number(120400.4)] == ["1.9", "50", "50.012", "120400"]


def test_long_lists_are_cut():
    assert [listing("a"), listing("abc"), listing("abcdefg", 3)] == ["a", "a, b and c", "a, b and 5 more"]
