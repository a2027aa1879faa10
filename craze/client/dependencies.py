"""How far each session has got, for those that wait for it. No I/O but through `read_turns`.

Nothing here is stored. So a session is blocked only while a dependency has failed, and it waits
again as soon as that dependency is given another prompt.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Literal

from craze.errors import Failure
from craze.store.deferred import Deferred, StartSession, task_id
from craze.store.turn_results import ResultStore
from craze.system.ids import short_id
from craze.system.units import listed
from protocol.control.results import ResultSummary
from protocol.control.session_info import Hold
from protocol.frozen import frozen


@frozen(kw_only=True)
class TurnFacts:
    """What the disk says of a session's turns."""

    has_host: bool = False
    has_more: bool = False
    """A turn is running, limited or interrupted, or prompts are queued."""
    is_cut_off: bool = False
    """An earlier host left that turn, and this one has not gone on with it."""
    last: ResultSummary | None = None
    stopped: bool = False
    problem: str = ""
    """Why the facts cannot be read."""

    @property
    def was_prompted(self) -> bool:
        return self.has_more or self.last is not None or bool(self.problem)

    @property
    def takes_slot(self) -> bool:
        return self.has_more and not self.is_cut_off

    @property
    def has_passed(self) -> bool:
        if self.has_more or self.last is None or self.last.status != "completed":
            return False
        return self.last.check is None or self.last.check.passed


def read_turns(session_id: str, *, has_host: bool) -> TurnFacts:
    try:
        store = ResultStore(session_id)
        # A host stores the next turn before it shortens the queue, so this order misses neither.
        queue, state = store.prompts().waiting, store.state()
    except Failure as failure:
        return TurnFacts(has_host=has_host, problem=str(failure))
    return TurnFacts(
        has_host=has_host,
        has_more=bool(state.running or state.open_turn or (has_host and queue)),
        is_cut_off=bool(state.open_turn and not state.open_turn.limited and not state.running),
        last=state.last,
        stopped=state.stopped,
    )


@frozen
class Progress:
    state: Literal["under way", "completed", "failed"]
    why: str = ""
    """What went wrong, worded to follow the session's id."""


class DependencyGraph:
    """The sessions at one moment. Each is newer than those it waits for, so none can cycle."""

    def __init__(self, records: Iterable[Deferred], turns_of: Callable[[str], TurnFacts]) -> None:
        self._tasks = {each.session_id: each for each in records if is_task(each)}
        self.turns_of = cache(turns_of)
        self.progress_of = cache(self._progress_of)

    def unstarted(self) -> list[Deferred]:
        """The records of the sessions that have not had their prompt, withdrawn ones too."""
        return [task for task in self._tasks.values() if self._is_unstarted(task)]

    def hold_of(self, task: Deferred) -> Hold:
        """Why the session of an unstarted record has not started."""
        if task.withdrawn:
            return Hold("blocked", "it was stopped before it started")
        if task.has_failed:
            return Hold("blocked", f"it could not start: {task.error}")
        after = {short_id(each): self.progress_of(each) for each in task.when.after}
        if failed := [f"{name} {each.why}" for name, each in after.items() if each.why]:
            return Hold("blocked", listed(failed))
        if awaited := [name for name, each in after.items() if each.state == "under way"]:
            return Hold("waiting", f"after {listed(awaited)}")
        if task.job_pending and not task.failures:
            return Hold("waiting", task.job_pending)
        if task.begun_at:
            return Hold("waiting", "it is about to start")
        if task.error:
            return Hold("waiting", f"its start is tried again: {task.error}")
        return Hold("waiting", "for a free slot" if task.when.needs_slot else "for its pool")

    def _is_unstarted(self, task: Deferred) -> bool:
        is_start = isinstance(task.action, StartSession)
        return is_start and not self.turns_of(task.session_id).was_prompted

    def _progress_of(self, session_id: str) -> Progress:
        task, turns = self._tasks.get(session_id), self.turns_of(session_id)
        if task and self._is_unstarted(task):
            if self.hold_of(task).state == "waiting":
                return Progress("under way")
            return Progress("failed", "was stopped" if task.withdrawn else "is blocked")
        if turns.has_more or (turns.has_host and not turns.was_prompted):
            return Progress("under way")
        if not turns.has_passed:
            return Progress("failed", _what_failed(turns))
        if task is None or task.withdrawn:
            return Progress("completed")
        return Progress("failed", "did not land") if task.has_failed else Progress("under way")


def is_task(record: Deferred) -> bool:
    """Whether the record starts or lands its session."""
    return record.id == task_id(record.session_id)


def _what_failed(turns: TurnFacts) -> str:
    if turns.last is None:
        return f"is unreadable: {turns.problem}" if turns.problem else "ended without a result"
    if turns.last.status == "cancelled":
        return "was cancelled"
    check = turns.last.check
    return "failed its check" if check and check.rounds and not check.passed else "failed"
