import pytest

from craze.store.index_rules import Unattended, merged, newest_first, retitled
from protocol.control.launch import LaunchSpec
from tests.store.rows import row


@pytest.mark.parametrize(
    ("before", "text", "source", "after"),
    [
        (("", False), "\nfirst line\nsecond", "prompt", ("first line", False)),
        (("old", False), "new", "prompt", ("old", False)),
        (("old", False), "new\x1b[2J", "agent", ("new", False)),
        (("old", True), "new", "agent", ("old", True)),
        (("old", True), "x" * 200, "user", ("x" * 120, True)),
        (("old", False), "new", "user", ("new", True)),
        (("old", False), " ", "user", ("old", False)),
    ],
)
def test_titles(before, text, source, after):
    changed = retitled(row("a", title=before[0], pinned=before[1]), text, source)
    assert (changed.title, changed.pinned) == after


def test_a_new_provider_id_carries_the_session_on():
    launch = LaunchSpec(mode="plan", permission_mode="prompt", unattended=True)
    first = merged([], row("a", 1, craze_id="c", title="mine", launch=launch), "user")
    second = merged([first], row("b", 2, craze_id="c", title="other"), "agent")
    assert (second.session_id, second.title, second.launch) == ("b", "mine", launch)
    assert (second.created_at, second.updated) == (first.created_at, 2)
    assert second.unattended == Unattended(mode="plan", permission_mode="prompt")


def test_the_craze_id_and_the_unattended_mark_are_never_replaced():
    saved = row("a", craze_id="c", unattended=Unattended(model="m"))
    later = merged([saved], row("a", 1, launch=LaunchSpec(model="n")), "prompt")
    assert (later.craze_id, later.unattended, later.launch.model) == ("c", saved.unattended, "n")


def test_two_sessions_that_the_agent_gave_one_id_stay_apart():
    asking = row("a", craze_id="c", launch=LaunchSpec(permission_mode="prompt"))
    other = merged([asking], row("a", 1, craze_id="d", launch=LaunchSpec()), "prompt")
    assert (other.craze_id, other.launch) == ("d", LaunchSpec())


def test_the_latest_write_is_newest_though_the_clock_went_back():
    rows = [row("a", 100, craze_id="c")]
    rows.append(merged(rows, row("b", 50, craze_id="c"), "prompt"))
    assert [each.session_id for each in newest_first(rows)] == ["b", "a"]
