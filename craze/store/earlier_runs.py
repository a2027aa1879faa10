"""A session's transcript as its journals hold it, and what a load takes from them. It blocks.

A journal holds an agent's replay where no earlier one had the conversation. Those of the first
release hold one for every load, and only the first counts.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from craze.store.journal_events import EventReader
from craze.store.journal_reader import UnreadableJournal, blocks, is_torn
from craze.store.paths import display_path
from craze.store.runs import Run, journals_of, read_runs
from protocol.frozen import frozen
from protocol.transcript.history import History

_TURN = re.compile(rb'"eventType":"(?:turn|foreign_turn)"')
_CONTENT = re.compile(rb'"eventType":"(?:user|text|tool)"')
_REPLAY_END = b'"replay":{"phase":"end"}'
_INCOMPLETE = "some of this session's runs have no journal, so their turns are not shown"


@frozen
class EarlierRuns:
    next_number: int = 1
    runs: tuple[Run, ...] = ()
    """From the first that has any of the conversation."""
    last_incarnation: str = ""
    """Of the run that the next one goes on from. Empty if there are no `runs`."""
    is_whole: bool = True
    """False if some run of the conversation kept no journal, or its journal has gone."""

    def history(self) -> tuple[History, list[str]]:
        """As much of their end as a session's model retains, and a line for each thing amiss."""
        history, problems = History(), [] if self.is_whole else [_INCOMPLETE]
        for number, run in reversed(list(enumerate(self.runs, 1))):
            reader, shown = EventReader(run.path, with_replay=number == 1), display_path(run.path)
            try:
                for event in takewhile(lambda _: not history.is_full, reader.backward()):
                    history.take(event, f"run-{number}")
                if is_torn(run.path):
                    problems.append(f"the journal {shown} breaks off, so turns may be missing")
            except UnreadableJournal as failure:
                problems.append(str(failure))
            if reader.damaged:
                problems.append(f"the journal {shown} has damaged lines")
            if history.is_full:
                break
        return history, problems


def session_runs(workspace: str, session_id: str) -> list[Run]:
    """In order."""
    return read_runs(journals_of(workspace, session_id))


def earlier_runs(runs: Sequence[Run], last_incarnation: str) -> EarlierRuns:
    """For a load. `runs` are the session's, in order, and the index names the last that ran."""
    number = max([len(runs), *(run.number for run in runs)]) + 1
    if (first := first_with_conversation(runs)) is None:
        return EarlierRuns(number)
    told = tuple(runs[runs.index(first) :])
    needed = {last_incarnation, *(run.follows for run in told)} - {""}
    return EarlierRuns(number, told, last_incarnation, needed <= {run.incarnation for run in runs})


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
