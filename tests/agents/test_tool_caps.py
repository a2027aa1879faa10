"""The caps on what a tool event carries, and the counting of changed lines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from craze.agents import tool_caps as caps
from protocol.control.tools import Output
from protocol.text import KIB, size


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        (None, ""),
        ({"command": "ls", "cwd": "/"}, "ls"),
        ({"command": ["sh", "-c", "a b"]}, "sh -c 'a b'"),
        ({"prompt": "go"}, "go"),
        ({"args": [1]}, '{"args":[1]}'),
        ("bare", "bare"),
        ("🙂" * 200, "🙂" * 127 + "…"),
    ],
)
def test_the_input_as_one_string(raw, shown):
    assert caps.capped_input(raw) == shown


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("", "a\nb\n", (2, 0)),
        ("a\nb", "", (0, 2)),
        ("a\nb\nc\n", "a\nx\nc\n", (1, 1)),
        ("a\nb\nc\nd\n", "x\nb\nc\ny\nz\n", (3, 2)),
        ("a\n", "a\na\n", (1, 0)),
    ],
)
def test_counting_changes(old, new, counts):
    assert caps.count_changes(old, new) == counts


def test_a_large_diff_is_counted_before_it_is_cut():
    old = "".join(f"line {n}\n" for n in range(50_000))
    diff = caps.capped_diff("f", old, old.replace("0\n", "0!\n"))
    assert (diff.added, diff.removed, diff.truncated) == (5000, 5000, True)
    assert size(diff.old_text) == 64 * KIB


@given(st.lists(st.tuples(st.sampled_from("x🙂é"), st.integers(0, 3000)), max_size=8))
def test_output_in_pieces_is_capped_like_output_in_one(runs):
    pieces, output = [letter * count for letter, count in runs], Output()
    for piece in pieces:
        output = caps.with_more_stdout(output, piece)
    whole = "".join(pieces)
    assert output.stdout_head == caps.capped_output(stdout=whole).stdout_head
    assert whole.endswith(output.stdout.removeprefix("…"))
    assert output.truncated == (size(whole) > 8 * KIB)
    assert size(output.stdout) <= 8 * KIB
