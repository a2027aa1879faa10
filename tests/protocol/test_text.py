import pytest

from protocol.text import head, size, tail, truncate_bytes, truncate_start


@pytest.mark.parametrize(("text", "expected"), [("", 0), ("abc", 3), ("é…😀", 9)])
def test_size_is_in_bytes(text, expected):
    assert size(text) == expected


@pytest.mark.parametrize(
    ("cut", "text", "limit", "expected"),
    [
        (head, "abc", 5, "abc"),
        (head, "aé😀", 6, "aé"),
        (head, "abc", -1, ""),
        (tail, "😀éa", 6, "éa"),
        (tail, "abc", 0, ""),
        (truncate_bytes, "abcdef", 6, "abcdef"),
        (truncate_bytes, "abcdefg", 6, "abc…"),
        (truncate_bytes, "abcdefg", 2, ""),
        (truncate_start, "abcdef", 6, "abcdef"),
        (truncate_start, "abcdefg", 6, "…efg"),
        (truncate_start, "éééé", 6, "…é"),
    ],
)
def test_cuts(cut, text, limit, expected):
    assert cut(text, limit) == expected


@pytest.mark.parametrize("cut", [head, tail, truncate_bytes, truncate_start])
def test_no_cut_is_longer_than_its_limit(cut):
    assert [limit for limit in range(24) if size(cut("a😀é…\udcff" * 2, limit)) > limit] == []
