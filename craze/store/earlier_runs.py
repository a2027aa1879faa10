"""Rebuilding a loaded session's transcript from the journals of its earlier runs. It blocks.

When a session is loaded, the agent replays the conversation. That replay is journaled only if no
earlier journal has the conversation. The first release journaled every replay, so only the first
one that is found counts.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from craze.store.journal_events import EventReader
from craze.store.journal_reader import UnreadableJournal, blocks, is_torn
from craze.store.paths import display_path
from craze.store.runs import Run, journals_of, read_runs
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.transcript.history import History

_TURN = lazy_pattern(rb'"eventType":"(?:turn|foreign_turn)"')
_CONTENT = lazy_pattern(rb'"eventType":"(?:user|text|tool)"')
_REPLAY_END = b'"replay":{"phase":"end"}'
_INCOMPLETE = "some of this session's runs have no journal, so their turns are not shown"


@frozen
class EarlierRuns:
    """What a new run needs to know of the session's earlier runs."""

    next_number: int = 1
    runs: tuple[Run, ...] = ()
    """The runs in order, from the first that has any of the conversation."""
    last_incarnation: str = ""
    """The incarnation that the new run continues. Empty if there are no `runs`."""
    is_whole: bool = True
    """False if some run of the conversation kept no journal, or its journal has gone."""

    def history(self) -> tuple[History, list[str]]:
        """Read the end of the transcript, as much as a session keeps in memory.

        Also returns a line for the user about each missing or damaged journal.
        """
        history, problems = History(), [] if self.is_whole else [_INCOMPLETE]
        for number, run in reversed(list(enumerate(self.runs, 1))):
            reader, shown = EventReader(run.path, with_replay=number == 1), display_path(run.path)
            try:
                for event in takewhile(lambda _: not history.is_full, reader.backward()):
                    history.add_earlier(event, f"run-{number}")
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
    """A session's runs, oldest first."""
    return read_runs(journals_of(workspace, session_id))


def earlier_runs(runs: Sequence[Run], last_incarnation: str) -> EarlierRuns:
    """Work out what a load continues from.

    `runs` are the session's, oldest first. `last_incarnation` is the last run that the index knows.
    """
    number = max([len(runs), *(run.number for run in runs)]) + 1
    if (first := first_with_conversation(runs)) is None:
        return EarlierRuns(number)
    relevant = tuple(runs[runs.index(first) :])
    needed = {last_incarnation, *(run.follows for run in relevant)} - {""}
    return EarlierRuns(
        number, relevant, last_incarnation, needed <= {run.incarnation for run in runs}
    )


def first_with_conversation(runs: Sequence[Run]) -> Run | None:
    """The first run that has any of the conversation. Only its replay is shown."""
    return next(filter(has_conversation, runs), None)


def has_conversation(run: Run) -> bool:
    """Whether a run has a turn, or a replay that is complete and not empty."""
    has_content = False
    with suppress(UnreadableJournal):
        for block in blocks(run.path):
            has_content = has_content or bool(_CONTENT.search(block))
            if _TURN.search(block) or (has_content and _REPLAY_END in block):
                return True
    return False
