"""The pure rules of a rewind."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from craze.workspace.checkpoints.changes import (
    FileChange,
    Step,
    net_changes,
    path_bytes,
    path_shown,
    path_text,
    reversal,
)


def steps(story):
    """`a>b` is a turn, `a<b` a rewind and `a?b` a turn whose host died; `-` is no file."""
    return [
        Step(
            turn=1,
            is_rewind=kind == "<",
            is_unsure=kind == "?",
            changes=(FileChange("f", old.strip("-"), new.strip("-")),),
        )
        for old, kind, new in story.split()
    ]


@pytest.mark.parametrize(
    ("story", "present", "target", "is_contested"),
    [
        ("a>b", "b", "a", False),
        ("a>b b>c", "c", "a", False),
        ("->b", "b", "", False),
        ("a>-", "", "a", False),
        ("a>b", "a", None, False),
        ("a>b", "x", "a", True),
        ("a>b", "", "a", True),
        ("a>b x>c", "c", "a", True),
        ("a>b x>c c>d", "d", "a", True),
        ("a>b b>c c<b", "b", "a", False),
        ("a>b b>c x<b", "b", "a", False),
        ("a>b b>c x<b b<x", "x", "a", True),
        ("a?b", "b", "a", True),
    ],
)
def test_reversal(story, present, target, is_contested):
    found = reversal(steps(story), {"f": present} if present else {})
    assert found.changes == (() if target is None else (FileChange("f", present, target),))
    assert found.contested == (("f",) if is_contested else ())


def test_changes_that_cancel_out_are_none():
    assert net_changes(steps("a>b b>a")) == []
    assert net_changes(steps("a>b b>c")) == [FileChange("f", "a", "c")]


@given(st.binary(min_size=1).filter(lambda raw: b"\0" not in raw))
def test_any_file_name_survives_json(raw):
    assert path_bytes(path_text(raw).encode().decode()) == raw


def test_paths_are_shown_from_the_workspace():
    assert path_shown(path_text(b"app/caf\xe9"), "app") == "caf�"
    assert path_shown("README", "app") == "../README"
