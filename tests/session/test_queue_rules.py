import pytest

from craze.session import queue_rules as rules
from craze.session.queue_rules import AtTurnEnd, QueueState
from protocol.control.errors import Refusal
from protocol.control.events import Row

ABC = QueueState(tuple(Row(f"q-{n}", text) for n, text in enumerate("abc", 1)), 3)


def outcome(change):
    rows, events = change
    told = [f"{event.queue_change} {event.queue.text} {event.queue_pos}" for event in events]
    return "".join(row.text for row in rows.waiting), told


@pytest.mark.parametrize(
    ("change", "left", "told"),
    [
        (rules.add(ABC, "d", (), ""), "abcd", ["queued d 3"]),
        (rules.edit(ABC, "q-2", "x", None), "axc", ["edited x 1"]),
        (rules.edit(ABC, "q-2", "x", 0), "axc", ["edited x 1"]),
        (rules.remove(ABC, "q-3"), "ab", ["removed c 2"]),
        (rules.move(ABC, "q-3", 0), "cab", ["moved c 0"]),
        (rules.move(ABC, "q-1", 99), "bca", ["moved a 2"]),
        (rules.clear(ABC), "", ["removed a 0", "removed b 0", "removed c 0"]),
    ],
)
def test_changes(change, left, told):
    assert outcome(change) == (left, told)


@pytest.mark.parametrize(
    ("settlement", "left", "told"),
    [
        (AtTurnEnd(), "abc", []),
        (AtTurnEnd(take_head=True), "bc", ["sent a 0"]),
        (AtTurnEnd(take_row="q-3", take_head=True), "ab", ["sent c 2"]),
        (AtTurnEnd(take_row="q-9", take_head=True), "bc", ["sent a 0"]),
        (AtTurnEnd(put_back=Row("q-0", "z")), "zabc", ["queued z 0"]),
        (
            AtTurnEnd(unused_interjections=("x", "y"), take_head=True),
            "yabc",
            ["queued y 0", "queued x 0", "sent x 0"],
        ),
        (
            AtTurnEnd(unused_interjections=("x",), clear=True),
            "",
            ["queued x 0", *(f"removed {t} 0" for t in "xabc")],
        ),
    ],
)
def test_settling(settlement, left, told):
    assert outcome(rules.settle(ABC, settlement, "")) == (left, told)


FULL = QueueState(tuple(Row(f"q-{n}", "x") for n in range(32)), 32)


@pytest.mark.parametrize(
    ("change", "arguments", "reason"),
    [
        (rules.add, (FULL, "x", (), ""), "queue_full"),
        (rules.add, (ABC, "é" * 16385, (), ""), "text_too_long"),
        (rules.add, (ABC, " \n", (), ""), "bad_request"),
        (rules.edit, (ABC, "q-1", "x", 1), "stale_version"),
        (rules.edit, (ABC, "q-1", "x" * 32769, None), "text_too_long"),
        (rules.edit, (ABC, "q-9", "x", None), "unknown_row"),
        (rules.remove, (ABC, "q-9"), "unknown_row"),
        (rules.move, (ABC, "q-9", 0), "unknown_row"),
    ],
)
def test_refusals(change, arguments, reason):
    with pytest.raises(Refusal) as refused:
        change(*arguments)
    assert refused.value.reason == reason


def test_an_unused_interjection_returns_even_to_a_full_queue():
    rows, _ = rules.settle(FULL, AtTurnEnd(unused_interjections=("late",)), "")
    assert (len(rows.waiting), rows.waiting[0]) == (33, Row("q-33", "late"))
