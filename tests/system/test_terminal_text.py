import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from craze.system.terminal_text import (
    ControlStripper,
    cells,
    clean_title,
    cut_cells,
    cut_cells_left,
    pad_cells,
    row_text,
    strip_controls,
)

WIDE = "漢字👩‍💻⚙️e\u0301"
HOSTILE = [
    ("a\x1b[2Jb\x1b[1;31mc", "abc"),
    ("a\x9b2Jb", "ab"),
    ("a\x1b]52;c;aGk=\x07b", "ab"),
    ("a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "alink"),
    ("a\x9d0;title\x9cb", "ab"),
    ("a\x1bP+q544e\x1b\\b", "ab"),
    ("a\x1b(0b\x1bcc", "abc"),
    ("a\x1b]0;never closed\nnext\x07", "a0;never closed\nnext"),
    ("a\x1b]0;never closed", "a0;never closed"),
    ("a\x1b\x1b[0m[2Jb", "a[2Jb"),
    ("one\r\n\ttwo\x00\x08\x7f\x85", "one\n\ttwo"),
    ("a\u202eb\u2066c", "abc"),
    ("cut \ud83d", "cut \ufffd"),
    (WIDE + "\u200f", WIDE + "\u200f"),
]


def streamed(chunks):
    stream = ControlStripper()
    return "".join(map(stream.feed, chunks)) + stream.flush()


@pytest.mark.parametrize(("text", "shown"), HOSTILE, ids=ascii)
def test_text_is_made_inert_whole_or_a_character_at_a_time(text, shown):
    assert strip_controls(text) == shown
    assert streamed(text) == shown


@settings(max_examples=300)
@given(st.lists(st.text("\x1b\x1b[]P\\(0;ma \n\x07\x9b\x9c\x9d", max_size=5)))
def test_where_chunks_are_cut_makes_no_difference(chunks):
    shown = streamed(chunks)
    assert shown == strip_controls("".join(chunks))
    assert shown.replace("\n", "").isprintable()


def test_an_unclosed_sequence_holds_back_a_bounded_amount():
    stream = ControlStripper()
    shown = stream.feed("\x1b]0;") + "".join(stream.feed("word ") for _ in range(900))
    assert shown == "0;" + "word " * 900


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("\n  \n\x1b[0m\n  first  \r\nsecond", "first"),
        ("a\tb", "a   b"),
        (" \n", ""),
        ("x" * 200, "x" * 200),
        ("x" * 201, "x" * 199 + "…"),
        ("漢" * 101, "漢" * 99 + "…"),
    ],
    ids=range(6),
)
def test_row_text(text, row):
    assert row_text(text) == row


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (" fix\n\tthe \x1b[1mbug\ufeff\u200b ", "fix the bug"),
        (WIDE, WIDE),
        ("x" * 119 + " tail", "x" * 119),
        ("\u2060\x07", ""),
    ],
    ids=range(4),
)
def test_clean_title(text, title):
    assert clean_title(text) == title


@pytest.mark.parametrize(
    ("text", "n", "start", "end"),
    [
        (WIDE, 9, WIDE, WIDE),
        (WIDE, 8, "漢字👩‍💻…", "…字👩‍💻⚙️e\u0301"),
        (WIDE, 6, "漢字…", "…👩‍💻⚙️e\u0301"),
        (WIDE, 2, "…", "…e\u0301"),
        ("abcdef", 4, "abc…", "…def"),
        ("abcdef", 1, "…", "…"),
        ("abcdef", 0, "", ""),
        ("abcdef", -3, "", ""),
    ],
)
def test_cuts_fall_between_graphemes(text, n, start, end):
    assert (cut_cells(text, n), cut_cells_left(text, n)) == (start, end)


def test_padding_gives_exactly_the_width():
    assert [cells(pad_cells(WIDE, n)) for n in range(12)] == list(range(12))


def test_ascii_needs_no_width_tables():
    program = (
        "import sys; from craze.system.terminal_text import *;"
        "row_text('x' * 300); pad_cells('x' * 9, 5); sys.exit('wcwidth' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
