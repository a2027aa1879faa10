"""From a run's events to the results of its turns."""

from dataclasses import replace

import pytest

from protocol.control import events as ev
from protocol.control.results import CheckReport, TurnResult
from protocol.transcript.results import ResultFold
from tests.client.follow.stream import begin, dated, end, foreign, row, say

FAILED_CHECK = replace(end(1, err="no").turn, check=CheckReport("make", False, 3, 2))


def results(*events, last=None):
    fold = ResultFold(TurnResult(status="running"), last)
    ended = [fold.add(seq, dated(seq, event)) for seq, event in enumerate(events, 1)]
    return [*filter(None, ended)], fold.last


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([begin(1), say("a"), end(1)], [(1, "completed", "a")]),
        (
            [begin(1), end(1, "refusal"), begin(2), end(2, "closing")],
            [(1, "failed", ""), (2, "cancelled", "")],
        ),
        ([begin(1), ev.TurnEvent(replace(end(1).turn, checkpoint=7))], [(7, "completed", "")]),
        (
            [begin(1), foreign(True), say("own"), foreign(False), say("b"), end(1)],
            [(1, "completed", "b")],
        ),
        (
            [begin(1), end(1, "cancelled"), foreign(True), say("b"), foreign(False)],
            [(1, "cancelled", ""), (1, "completed", "b")],
        ),
        (
            [begin(1), ev.TurnEvent(FAILED_CHECK), foreign(True), say("b"), foreign(False)],
            [(1, "failed", ""), (1, "failed", "b")],
        ),
    ],
)
def test_numbers_statuses_and_messages(events, expected):
    assert [(each.number, each.status, each.message) for each in results(*events)[0]] == expected


def test_a_load_counts_on_and_a_late_chunk_joins_the_last_result():
    earlier = TurnResult(number=4, status="completed")
    [ended], last = results(row(2, "sent"), begin(1), say("a"), end(1), say("b"), last=earlier)
    assert (ended.number, ended.row, ended.message, last.message) == (5, "q-2", "a", "ab")
