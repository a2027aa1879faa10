"""Reads how a turn ended from the session's journal, which outlasts the runner and the host."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from craze.session.check_rules import NOT_FOUND, NOT_PASSED
from craze.store.journal_lines import EventLine
from craze.store.journal_reader import read_journal
from protocol.codec import from_json
from protocol.control.events import Event, Turn, TurnEvent
from protocol.control.results import CheckReport
from protocol.frozen import frozen
from protocol.transcript.turn_output import TurnOutput

_CI_MESSAGE = re.compile(r"From craze\b.*\n> CI is failing on pull request ")


@frozen
class TurnOutcome:
    status: Literal["completed", "failed", "cancelled", "interrupted"]
    message: str = ""
    error: str = ""
    check: CheckReport | None = None
    """A turn whose check fails has completed too: its work is pushed, and its answer says so."""


def outcome_of(events: Iterable[Event], tag: str) -> TurnOutcome | None:
    """The outcome of the turn whose prompt began with `tag`, or None if there was none.

    The session must be idle or stopped, since a turn with no end counts as interrupted.
    """
    turn, output = "", TurnOutput()
    for event in events:
        if not isinstance(event, TurnEvent):
            if turn:
                output.fold(event)
        elif event.turn.phase == "started" and event.turn.text.startswith(tag):
            turn, output = event.turn.id, TurnOutput()
        elif event.turn.phase == "ended" and event.turn.id == turn:
            return _ended(event.turn, output)
    return TurnOutcome("interrupted", output.message.text) if turn else None


def read_outcome(journal: Path, tag: str) -> TurnOutcome | None:
    return outcome_of(_events(journal), tag)


def completed_turn(journal: Path) -> str:
    """The id of the journal's latest turn, or "" if that is still running or went wrong."""
    turns = (each.turn for each in _events(journal, b'"phase"') if isinstance(each, TurnEvent))
    *_, last = Turn(), *turns
    return last.id if last.stop_reason == "end_turn" and not last.err else ""


def ci_explanation(journal: Path, after: str) -> str:
    """The last message of the latest turn that only CI began, of those since the turn `after`.

    The words of any other turn are for whoever prompted it, and not for the forge.
    """
    found, turn, output = "", "", TurnOutput()
    for event in _events(journal):
        if not isinstance(event, TurnEvent):
            if turn:
                output.fold(event)
        elif event.turn.phase == "started":
            turn, output = event.turn.id if _is_ci_wake(event.turn.text) else "", TurnOutput()
        elif event.turn.phase == "ended" and event.turn.id == after:
            found = ""
        elif event.turn.phase == "ended" and event.turn.id == turn:
            found = output.message.text
    return found


def _is_ci_wake(prompt: str) -> bool:
    """A wake's prompt has an opening, a paragraph for each message, and a closing."""
    messages = prompt.split("\n\n")[1:-1] if prompt.startswith("[craze] ") else []
    return bool(messages) and all(map(_CI_MESSAGE.match, messages))


def _ended(turn: Turn, output: TurnOutput) -> TurnOutcome:
    message = output.message.text or output.plan
    if turn.stop_reason == "closing":
        return TurnOutcome("interrupted", message)
    if turn.err in (NOT_PASSED, NOT_FOUND) or (
        not turn.err and (turn.stop_reason == "end_turn" or output.returned_plan)
    ):
        return TurnOutcome("completed", message, check=turn.check)
    if not turn.err and turn.stop_reason == "cancelled":
        return TurnOutcome("cancelled", message)
    return TurnOutcome("failed", message, turn.err or turn.stop_reason)


def _events(journal: Path, containing: bytes = b"") -> Iterator[Event]:
    for line in read_journal(journal, containing=containing):
        if isinstance(line, EventLine) and line.event is not None:
            yield from_json(Event, line.event)
