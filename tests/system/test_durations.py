import math

import pytest

from craze.system.units import parse_duration, parse_limit


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h30m", 5400), (" 1.5h", 5400), (".5s", 0.5), ("1m1ms", 60.001), ("2µs", 2e-6)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "5", "-1s", "1d", "h", "1e3s", "never", "9" * 70 + "h"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="must be a duration"):
        parse_duration(text)


def test_a_limit_can_be_never():
    assert (parse_limit("NEVER"), parse_limit("2s")) == (math.inf, 2)
