"""The fold from a run's events to the results of its turns, for hosts and journal readers."""

from dataclasses import dataclass, replace
from typing import Literal

from protocol.control import events as ev
from protocol.control.results import ResultSummary, TurnResult
from protocol.control.tools import RUNNING_STATUSES
from protocol.text import truncate_bytes
from protocol.times import Time
from protocol.transcript.turn_output import TurnOutput, is_result_note

SESSION_ENDED = "the session ended before the turn did"
HOST_DIED = "the session's host died before the turn ended"
_SUMMARY_ERROR_BYTES = 500


def status_of(
    turn: ev.Turn, *, returned_plan: bool = False
) -> Literal["completed", "failed", "cancelled"]:
    """The status of a turn that has ended. One that craze stopped at its plan has completed."""
    if turn.err or turn.stop_reason not in ("end_turn", "cancelled", "closing"):
        return "failed"
    ended_at_plan = returned_plan and turn.stop_reason == "cancelled" and not turn.check
    return "completed" if turn.stop_reason == "end_turn" or ended_at_plan else "cancelled"


def summary_of(result: TurnResult) -> ResultSummary:
    return ResultSummary(
        number=result.number,
        status=result.status,
        stop_reason=result.stop_reason,
        error=truncate_bytes(result.error, _SUMMARY_ERROR_BYTES),
        check=result.check and replace(result.check, output=""),
        ended_at=result.ended_at,
    )


def as_host_died(result: TurnResult) -> TurnResult:
    """The result of a turn that was running when its host died."""
    return replace(result, status="failed", error=HOST_DIED)


@dataclass(eq=False)
class _OpenTurn:
    """A turn whose events are still being added."""

    base: TurnResult
    output: TurnOutput
    earlier: TurnResult | None = None
    """For a turn that only runs a check: the result of the work that it checks."""

    def result(self, now: Time) -> TurnResult:
        result = self.output.added_to(self.base, self.base.ended_at or now)
        return _continuing(self.earlier, result) if self.earlier else result


class ResultFold:
    """`origin` has the fields that all results share. `last` is the newest of earlier runs."""

    def __init__(self, origin: TurnResult, last: TurnResult | None = None) -> None:
        self.origin = origin
        self._last = last
        self._own: _OpenTurn | None = None
        self._foreign: _OpenTurn | None = None
        self._ended: _OpenTurn | None = None
        """The turn that ended last, for as long as a late chunk can still belong to it."""
        self._row = ""
        self._notes_of_start: list[str] | None = []
        self._running_tools: set[str] = set()

    @property
    def last(self) -> TurnResult | None:
        """The newest result of a turn that has ended."""
        return self._ended.result("") if self._ended else self._last

    def running(self, now: Time) -> TurnResult | None:
        turn = self._own or self._foreign
        return turn.result(now) if turn else None

    def add(self, seq: int, event: ev.Event) -> TurnResult | None:
        """Add the next event. If it ends a turn, return that turn's result."""
        if isinstance(event, ev.CHUNKS):
            self._add_text(event)
            return None
        match event:
            case ev.TurnEvent(turn) if turn.phase == "started":
                self._begin(seq, turn, event.at)
            case ev.TurnEvent(turn) if self._own:
                own, self._own = self._own, None
                return self._end(own, _ended(own, turn, event.at))
            case ev.ForeignTurnEvent(foreign) if not event.replayed:
                return self._add_foreign(seq, foreign, event.at)
            case ev.QueueEvent(row, "sent"):
                self._row = row.id
            case _ if not event.replayed:
                self._add_other(event)
        return None

    def _add_text(self, event: ev.TextEvent | ev.ThoughtEvent) -> None:
        if turn := self._foreign or self._own:
            turn.output.fold_chunk(event)
        elif self._ended and isinstance(event, ev.TextEvent):
            self._ended.output.fold_chunk(event)

    def _add_other(self, event: ev.Event) -> None:
        if turn := self._foreign or self._own:
            turn.output.fold(event)
        elif self._notes_of_start is not None and is_result_note(event):
            self._notes_of_start.append(event.notice.text)
        if isinstance(event, ev.ToolEvent) and not event.agent:
            if event.tool.id and event.tool.status in RUNNING_STATUSES:
                self._running_tools.add(event.tool.id)
            else:
                self._running_tools.discard(event.tool.id)
        elif isinstance(event, ev.MetaEvent) and event.state and event.state.model:
            self.origin = replace(self.origin, model=event.state.model)

    def _begin(self, seq: int, turn: ev.Turn, at: Time) -> None:
        last = self._close_last()
        number = (last.number if last else 0) + 1
        base = replace(self.origin, number=number, seq=seq - 1, turn=turn.id, row=self._row)
        output = TurnOutput(at, self._running_tools)
        output.notes += self._notes_of_start or ()
        earlier = last if turn.origin == "check" else None
        self._own = _OpenTurn(replace(base, check=turn.check), output, earlier)
        self._row, self._notes_of_start = "", None

    def _add_foreign(self, seq: int, foreign: ev.ForeignTurn, at: Time) -> TurnResult | None:
        if foreign.running:
            self._close_last()
            base = replace(self.origin, seq=seq - 1, turn=foreign.id, foreign=True)
            self._foreign = _OpenTurn(base, TurnOutput(at, self._running_tools))
            return None
        turn, self._foreign = self._foreign, None
        if turn is None or self._own:  # The running prompt's result will be the newest.
            return None
        last = self._close_last()
        base = replace(turn.base, number=last.number if last else 0, ended_at=at)
        if last and last.check and not last.check.passed:  # Nothing has checked the work since.
            base = replace(base, status=last.status, error=last.error, check=last.check)
        else:
            base = replace(base, status="completed")
        return self._end(turn, base)

    def _end(self, turn: _OpenTurn, base: TurnResult) -> TurnResult:
        now = self.origin
        turn.base = replace(base, provider=now.provider, model=now.model, branch=now.branch)
        self._ended = turn
        return turn.result("")

    def _close_last(self) -> TurnResult | None:
        self._last, self._ended = self.last, None
        return self._last


def _ended(own: _OpenTurn, turn: ev.Turn, at: Time) -> TurnResult:
    own.output.recorded_files = turn.files
    return replace(
        own.base,
        number=turn.checkpoint or own.base.number,
        status=status_of(turn, returned_plan=own.output.returned_plan),
        stop_reason=turn.stop_reason,
        error=turn.err or (SESSION_ENDED if turn.stop_reason == "closing" else ""),
        check=turn.check,
        ended_at=at,
        checkpoint=turn.checkpoint,
        more_files=turn.more_files,
    )


def _continuing(earlier: TurnResult, latest: TurnResult) -> TurnResult:
    """The two results as one: the latest message or plan, and the counts of both."""
    words = latest if latest.message or latest.plan else earlier
    return replace(
        latest,
        message=words.message,
        message_cut=words.message_cut,
        plan=words.plan,
        usage=latest.usage or earlier.usage,
        tool_calls=earlier.tool_calls + latest.tool_calls,
        duration_ms=earlier.duration_ms + latest.duration_ms,
        files=(*dict.fromkeys(earlier.files + latest.files),),
        more_files=max(earlier.more_files, latest.more_files),
        checkpoint=earlier.checkpoint or latest.checkpoint,
    )
