import pytest

from protocol.times import format_time, parse_time


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "1970-01-01T00:00:00Z"),
        (10, "1970-01-01T00:00:10Z"),
        (1767225601.25, "2026-01-01T00:00:01.25Z"),
        (0.000001, "1970-01-01T00:00:00.000001Z"),
    ],
)
def test_a_time_and_its_text_correspond(seconds, text):
    assert format_time(seconds) == text
    assert parse_time(text) == seconds


@pytest.mark.parametrize("text", ["1970-01-01T02:00:01.5+02:00", "1970-01-01T00:00:01.500000001Z"])
def test_offsets_and_nanoseconds_are_read(text):
    assert parse_time(text) == 1.5


@pytest.mark.parametrize("text", ["", "soon", "2026-01-01", "2026-01-01T00:00:00"])
def test_a_time_needs_a_zone(text):
    with pytest.raises(ValueError, match=r"no zone|isoformat"):
        parse_time(text)
