import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from protocol.lines import LineSplitter, LineTooLong

LIMIT = 4
TOO_LONG = LineTooLong(LIMIT)


def split(*chunks):
    splitter = LineSplitter(LIMIT)
    return [line for chunk in (*chunks, b"") for line in splitter.feed(chunk)]


@pytest.mark.parametrize(
    ("stream", "lines"),
    [
        (b"a\nb\r\n", [b"a", b"b"]),
        (b"\n \t\n\r\na\n\n", [b"a"]),
        (b"a\nlast", [b"a", b"last"]),
        (b"a\rb\n", [b"a\rb"]),
        (b"1234\n1234\r\n", [b"1234", b"1234"]),
        (b"12345\nok\n", [TOO_LONG, b"ok"]),
        (b"1234\r\r\n", [TOO_LONG]),
        (b"     \nok", [TOO_LONG, b"ok"]),
        (b"123456789012", [TOO_LONG]),
    ],
)
def test_lines(stream, lines):
    assert split(stream) == lines
    assert split(*(bytes([byte]) for byte in stream)) == lines


@given(st.lists(st.text("ab \r\n", min_size=1, max_size=8).map(str.encode), min_size=1))
@example([b"     ", b"\n"])
def test_any_chunking_gives_the_same_lines(chunks):
    assert split(*chunks) == split(b"".join(chunks))


def test_a_long_line_is_reported_once_and_before_it_ends():
    splitter = LineSplitter(LIMIT)
    assert splitter.feed(b"12345") == [TOO_LONG]
    assert splitter.feed(b"x" * 100) == []
    assert splitter.feed(bytearray(b"x\nok\n")) == [b"ok"]
