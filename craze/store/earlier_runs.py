"""A session's transcript as its journals hold it, and what a load takes from them. It blocks.

A journal holds an agent's replay where no earlier one had the conversation. Those of the first
release hold one for every load, and only the first counts.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from craze.store.event_reader import EventReader
from craze.store.journal_blocks import blocks
from craze.store.journal_reader import UnreadableJournal
from craze.store.runs import Run, journal_paths, read_runs
from protocol.frozen import frozen
from protocol.transcript.history import History

_TURN = re.compile(rb'"eventType":"(?:turn|foreign_turn)"')
_CONTENT = re.compile(rb'"eventType":"(?:user|text|tool)"')
_REPLAY_END = b'"replay":{"phase":"end"}'


@frozen
class EarlierRuns:
    next_number: int = 1
    runs: tuple[Run, ...] = ()
    """From the first that has any of the conversation."""
    is_whole: bool = True
    """False if a later run kept no journal, or one has gone."""

    def history(self) -> History:
        """As much of their end as a session's model retains. Raises `UnreadableJournal`."""
        history = History()
        for number, run in reversed(list(enumerate(self.runs, 1))):
            for event in EventReader(run.path, with_replay=number == 1).backward():
                history.take(event, f"run-{number}")
                if history.is_full:
                    return history
        return history


def session_runs(workspace: str, session_id: str) -> list[Run]:
    """In order."""
    return [run for run in read_runs(journal_paths(workspace)) if run.session_id == session_id]


def earlier_runs(runs: Sequence[Run], last_incarnation: str) -> EarlierRuns:
    """For a load. `runs` are the session's, in order, and the index names the last that ran."""
    number = max([len(runs), *(run.number for run in runs)]) + 1
    first = first_with_conversation(runs)
    told = tuple(runs[runs.index(first) :]) if first else ()
    needed = {last_incarnation, *(run.follows for run in told)} - {""}
    return EarlierRuns(number, told, needed <= {run.incarnation for run in runs})


def first_with_conversation(runs: Sequence[Run]) -> Run | None:
    """The one run whose replay counts."""
    return next(filter(has_conversation, runs), None)


def has_conversation(run: Run) -> bool:
    """Whether it has a turn, or a replay that came to its end and was not empty."""
    has_content = False
    with suppress(UnreadableJournal):
        for block in blocks(run.path):
            has_content = has_content or bool(_CONTENT.search(block))
            if _TURN.search(block) or (has_content and _REPLAY_END in block):
                return True
    return False
