"""Which running session an id or a directory names."""

import pytest

from craze.client import find
from craze.errors import UsageError
from craze.store.index_rules import IndexRow
from craze.store.registry import HostEntry


def entry(host_id, session, agents_id="", **more):
    ids = {"craze_session_id": session, "provider_session_id": agents_id}
    return HostEntry(host_id=host_id, pid=1, socket="/s", provider="grok", **ids, **more)


A = entry("aaaa00000001", "0198-1111-beef", "agents-own-id", workspace="/a")
B = entry("beef00000002", "0198-2222-aaaa", "1111", workspace="/b")
C = entry("cccc00000003", "beef-3333-cafe")
A_LEAVING = entry("dddd00000004", A.craze_session_id, stopping=True)


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        (A.craze_session_id, [A]),
        (A.host_id, [A]),
        ("agents-own-id", [A]),
        ("agents-own", []),
        ("1111", [B]),
        ("beef", [A]),
        ("beef-3", [C]),
        ("aaaa", [B]),
        ("cccc", [C]),
        ("0198", [A, B]),
        ("afe", []),
        ("", []),
        (A_LEAVING.host_id, [A_LEAVING]),
    ],
)
def test_the_first_tier_that_matches_decides(wanted, found):
    assert find.matching([A_LEAVING, A, B, C], wanted) == found


def test_no_match_and_several():
    with pytest.raises(find.NoSession, match=r"^no session ffff$"):
        find.resolve([A, B], "ffff")
    with pytest.raises(find.AmbiguousId) as caught:
        find.resolve([A, B], "0198")
    assert str(caught.value) == (
        "2 sessions match 0198: 0198-1111-beef (grok, /a), 0198-2222-aaaa (grok, /b)"
    )


@pytest.mark.parametrize("text", ["", " a", "a\nb", "a\x1b[1m", "x" * 129])
def test_what_cannot_be_an_id(text):
    with pytest.raises(UsageError, match=r"^--session must be"):
        find.checked_id(text, "--session")


def test_a_directory_is_the_same_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    here = entry(A.host_id, "s", workspace=str(tmp_path / "link"))
    assert find.in_workspace([here, B, C], str(tmp_path)) == [here]


def test_a_row_with_no_craze_id_is_known_by_its_agents_id():
    row = {"provider": "grok", "session_id": "1111", "cwd": "/b", "updated_at": ""}
    assert find.host_of([A, B], IndexRow(**row)) == B
    assert find.host_of([A_LEAVING, A, B], IndexRow(**row, craze_id=A.craze_session_id)) == A
    assert find.host_of([A, B], IndexRow(**row, craze_id="other")) is None
