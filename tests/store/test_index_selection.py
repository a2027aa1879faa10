import pytest

from craze.errors import Failure
from craze.store.index_rules import Unattended
from craze.store.index_selection import row_to_continue, row_to_load, rows_to_resume, saved_sessions
from tests.store.rows import row

JOB = Unattended()
ROWS = [
    row("job", craze_id="9999-job", unattended=JOB),
    row("future", craze_id="8888", provider="unheard-of"),
    row("away", craze_id="2222-aaaa1111", cwd="/v"),
    row("current", craze_id="1111-bbbb1111", provider="cursor"),
    row("former", craze_id="1111-bbbb1111", provider="cursor"),
    row("past", craze_id="8888"),
    row("legacy-7777"),
    row("edited", craze_id="../x"),
]
KNOWN = {"cursor", "grok"}


def test_each_loadable_session_counts_once():
    listed = [each.session_id for each in saved_sessions(ROWS, KNOWN)]
    assert listed == ["job", "away", "current", "legacy-7777"]


@pytest.mark.parametrize(
    ("provider", "found"), [("", "current"), (" ", "current"), ("grok", "legacy-7777")]
)
def test_continue_takes_the_newest_of_the_users_own(provider, found):
    assert row_to_continue(ROWS, "/w", provider, KNOWN).session_id == found


@pytest.mark.parametrize(
    ("jobs", "provider", "ending"),
    [
        (0, "", ""),
        (1, "gx", " for provider gx"),
        (1, "", " (1 sub-agent session here: craze -r lists them)"),
        (3, "", " (3 sub-agent sessions here: craze -r lists them)"),
    ],
)
def test_nothing_to_continue(jobs, provider, ending):
    with pytest.raises(Failure) as caught:
        row_to_continue([row(str(n), unattended=JOB) for n in range(jobs)], "/w", provider)
    assert str(caught.value) == f"no session to continue in /w{ending}"


def test_unattended_sessions_only_fill_the_picker_up():
    rows = [row(name, unattended=JOB) for name in "xyz"] + [row(name) for name in "012345678"]
    assert "".join(each.session_id for each in rows_to_resume(rows, "/w")) == "012345678x"


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ("1111-bbbb1111", "current"),
        ("former", "current"),
        ("cursor:former", "current"),
        ("grok:legacy-7777", "legacy-7777"),
        ("job", "job"),
        ("aaaa1111", "away"),
        ("7777", "legacy-7777"),
        ("2222", "away"),
    ],
)
def test_load_by_any_name(wanted, found):
    assert row_to_load(ROWS, wanted, known=KNOWN).session_id == found


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("1111", "2 saved sessions match 1111: aaaa1111 (grok, /v), bbbb1111 (cursor, /w)"),
        ("222", "no saved session 222 (craze ps --saved lists them)"),
        ("past", "no saved session past (craze ps --saved lists them)"),
    ],
)
def test_load_refusals(wanted, message):
    with pytest.raises(Failure) as caught:
        row_to_load(ROWS, wanted, known=KNOWN)
    assert str(caught.value) == message
