"""The turn state machine: every transition, as a function from a state to a state and events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from craze.agents.interface import AgentPrompt, TurnEnded
from craze.session.checks import CheckDecision, complaint
from craze.session.queue_rules import Settlement, one_check
from craze.workspace.checkpoints.interface import UNRECORDED, CheckpointResult
from protocol.control.errors import Refusal
from protocol.control.events import (
    DoneEvent,
    ErrorEvent,
    Event,
    ForeignTurn,
    MetaEvent,
    Notice,
    NoticeEvent,
    QueueEvent,
    Row,
    Turn,
    TurnEvent,
    UserEvent,
)
from protocol.control.results import Check, CheckReport
from protocol.control.settings import Delta, SendNowSection
from protocol.control.workspace import PATHS
from protocol.frozen import frozen
from protocol.transcript.notes import CHECKING
from protocol.transcript.shell_context import strip

Phase: TypeAlias = Literal["starting", "start_failed", "open", "closed"]
Admission: TypeAlias = Literal["start", "queue", "arm", "interject"]
NOT_TAKEN = ("foreign_turn", "prompt_in_flight")
"""The classes of error by which an agent says that it never began the turn."""


@frozen
class Running:
    id: str
    prompt: AgentPrompt
    cause: str
    row: Row | None = None
    sent: bool = False
    """Whether the prompt is on its way to the agent, which may first have to start again."""
    ending: TurnEnded | None = None
    """The agent has finished, and the turn ends once its files are recorded and checked."""
    paused: bool = False
    """The agent has stopped while its limits change, and will then be told to go on."""
    ends_at_plan: bool = False
    """It was cancelled because nobody could accept its plan, which is its result."""
    outlasted_foreign: bool = False
    """A turn of the agent's own has ended meanwhile, and so did not drain the queue."""
    unsaid: tuple[str, ...] = ()
    """The words of answers that the agent has not taken as interjections."""
    interjected: str = ""
    """The words of the latest answer, which it has taken and not yet responded to."""
    check: Check | None = None
    verdict: CheckDecision | None = None
    """That of the check's latest run."""
    checking: bool = False
    recorded: CheckpointResult = UNRECORDED
    """The changes of all its rounds so far."""

    @property
    def report(self) -> CheckReport | None:
        if self.verdict:
            return self.verdict.report
        return CheckReport(self.check.command, passed=False, rounds=0) if self.check else None

    @property
    def rounds(self) -> int:
        return self.verdict.report.rounds if self.verdict else 0

    @property
    def begins_with_check(self) -> bool:
        return bool(self.check and self.check.alone and not self.rounds)


@frozen
class CheckpointSpan:
    """A stretch of work, with the files recorded before and after it."""

    turn: int
    prompt: str = ""
    foreign: str | None = None
    round: int = 0


@frozen
class PendingSendNow:
    """A send-now, waiting for the end of the turn that it cancelled."""

    prompt: AgentPrompt
    from_row: str
    turn: str
    cause: str
    check: Check | None = None


@frozen
class TurnState:
    phase: Phase = "starting"
    count: int = 0
    current: Running | None = None
    foreign: str | None = None
    """The id of a running turn that the agent began by itself."""
    cancelling: bool = False
    armed: PendingSendNow | None = None
    error: str = ""

    @property
    def holder(self) -> str | None:
        """The turn that holds the session."""
        return self.current.id if self.current else self.foreign

    @property
    def is_with_agent(self) -> bool:
        """Whether the agent is at work on the current turn."""
        turn = self.current
        return turn is not None and turn.sent and not (turn.paused or turn.ending)


Step: TypeAlias = tuple[TurnState, list[Event]]


def require_open(state: TurnState) -> None:
    if state.phase != "open":
        why = {"starting": "is still starting", "start_failed": "did not start"}
        raise Refusal("not_accepting", f"the session {why.get(state.phase, 'is closing')}")


def admit_prompt(state: TurnState, mode: str, *, can_interject: bool) -> Admission:
    require_open(state)
    if mode == "interject":
        if not can_interject and (state.current or state.foreign is None):
            raise Refusal("unsupported", "this agent takes no interjections")
        if not (state.current and state.current.sent) or state.current.ending:
            raise Refusal("not_in_turn", "there is no turn to add to")
        return "interject"
    if state.holder is None:
        return "start"
    if mode == "queue":
        return "queue"
    if state.current is None:
        raise Refusal("foreign_turn", "the agent is in a turn of its own")
    if state.armed:
        raise Refusal("already_submitted", "another prompt is already waiting to be sent now")
    return "arm"


def admit_cancel(state: TurnState, turn_id: str, *, asks_open: bool) -> None:
    if state.phase == "closed":
        require_open(state)
    if turn_id and turn_id != (state.current and state.current.id):
        raise Refusal("stale_turn", f"{turn_id[:64]} is not the running turn")
    if state.holder is None and not asks_open:
        raise Refusal("not_accepting", "there is nothing to cancel")


def begin(
    state: TurnState,
    prompt: AgentPrompt,
    origin: str,
    cause: str,
    row: Row | None = None,
    check: Check | None = None,
) -> Step:
    check = row.check if row else check
    running = Running(f"turn-{state.count + 1}", prompt, cause, row, check=check)
    origin = "check" if running.begins_with_check and origin != "send_now" else origin
    started = Turn(running.id, "started", prompt.text, origin, check=running.report)
    return TurnState(state.phase, state.count + 1, running), [TurnEvent(started, cause=cause)]


def span_of(state: TurnState) -> CheckpointSpan | None:
    """What the agent does by itself counts as part of the turn before, which set it going."""
    if (turn := state.current) and not turn.checking:
        span = CheckpointSpan(state.count, strip(turn.prompt.text), round=turn.rounds)
        return None if turn.ending else span
    return None if state.foreign is None else CheckpointSpan(state.count, foreign=state.foreign)


def follow_foreign(state: TurnState, turn: ForeignTurn) -> TurnState:
    if turn.running:
        return replace(state, foreign=turn.id)
    if state.current is None:
        return replace(state, foreign=None, cancelling=False)
    return replace(state, foreign=None, current=replace(state.current, outlasted_foreign=True))


def pause(state: TurnState, unused_interjections: tuple[str, ...]) -> TurnState:
    """The agent has had the prompt, so its row is never put back."""
    if state.current is None or not state.is_with_agent:
        return state
    unsaid = (*state.current.unsaid, *unused_interjections)
    return replace(state, current=replace(state.current, paused=True, row=None, unsaid=unsaid))


def offer_words(state: TurnState, text: str) -> TurnState:
    assert state.current
    return replace(state, current=replace(state.current, unsaid=(*state.current.unsaid, text)))


def words_taken(state: TurnState, text: str) -> TurnState:
    if state.current is None or text not in state.current.unsaid:
        return state
    unsaid = tuple(each for each in state.current.unsaid if each != text)
    return replace(state, current=replace(state.current, unsaid=unsaid, interjected=text))


def words_heard(state: TurnState) -> TurnState:
    """The agent has spoken or asked again, so its model has whatever was interjected before."""
    if state.current is None or not state.current.interjected:
        return state
    return replace(state, current=replace(state.current, interjected=""))


def with_unsaid_words(state: TurnState, ending: TurnEnded) -> TurnEnded:
    """`ending`, with the words of answers that must now go as the next prompts.

    An agent that takes a rejection for a cancel, as Codex does, drops the interjection with it.
    """
    assert state.current
    was_dropped = ending.stop_reason == "cancelled" and not state.cancelling
    dropped = (state.current.interjected,) if was_dropped and state.current.interjected else ()
    unused = (*dropped, *state.current.unsaid, *ending.unused_interjections)
    return replace(ending, unused_interjections=unused)


def add_check(state: TurnState, turn_id: str, check: Check) -> TurnState:
    if (turn := state.current) is None or turn.id != turn_id:
        raise Refusal("stale_turn", f"{turn_id[:64]} is not the running turn")
    return replace(state, current=replace(turn, check=one_check(turn.check, check)))


def agent_finished(state: TurnState, ending: TurnEnded) -> TurnState:
    """A cancel that came too late for the agent still holds for the check."""
    assert state.current
    turn, ending = state.current, with_unsaid_words(state, ending)
    if turn.ends_at_plan and ending.stop_reason == "cancelled":
        ending = replace(ending, stop_reason="end_turn")
    finished = replace(state, current=replace(turn, ending=ending), cancelling=False)
    return cancel_check(finished) if state.cancelling and not turn.ends_at_plan else finished


def cancel_check(state: TurnState) -> TurnState:
    """If the turn has only its check left to do, it now ends as cancelled."""
    if (turn := state.current) is None or not is_check_due(state):
        return state
    assert turn.ending
    ending = replace(turn.ending, stop_reason="cancelled")
    return replace(state, current=replace(turn, ending=ending))


def is_check_due(state: TurnState) -> bool:
    if (turn := state.current) is None or turn.check is None or turn.ending is None:
        return False
    return turn.ending.stop_reason == "end_turn" and not turn.ending.error


def add_recorded(state: TurnState, part: CheckpointResult) -> TurnState:
    assert state.current
    whole = state.current.recorded
    if whole.files is not None:
        files = tuple(dict.fromkeys((*whole.files, *(part.files or ()))))
        more = max(whole.more_files, part.more_files) + len(files[PATHS:])
        part = CheckpointResult(turn=whole.turn, files=files[:PATHS], more_files=more)
    return replace(state, current=replace(state.current, recorded=part))


def start_check(state: TurnState) -> Step:
    """The agent has had the prompt, so its row is never put back."""
    assert state.current
    assert state.current.check
    notice = Notice(CHECKING + state.current.check.command, "check")
    turn = replace(state.current, checking=True, row=None)
    return replace(state, current=turn), [NoticeEvent(notice)]


def take_verdict(state: TurnState, verdict: CheckDecision) -> Step:
    """Unless the turn still has an `ending` after this, the agent is to be prompted again."""
    assert state.current
    assert state.current.ending
    ending, report = state.current.ending, verdict.report
    turn = replace(state.current, checking=False, verdict=verdict)
    if report.passed or verdict.error:
        events: list[Event] = [NoticeEvent(Notice(verdict.line, "check"))]
    else:
        text = complaint(report)
        again = Running(turn.id, AgentPrompt(text), turn.cause, unsaid=ending.unused_interjections)
        turn = replace(again, check=turn.check, verdict=verdict, recorded=turn.recorded)
        failed = NoticeEvent(Notice(verdict.line, "check_round"))
        events = [failed, UserEvent(text, interjection=True)]
    return replace(state, current=turn), events


def hold_round(state: TurnState, ending: TurnEnded) -> TurnState | None:
    """If the agent refused a round for a turn of its own, the state in which it is sent again."""
    if (turn := state.current) is None or not turn.rounds or not _was_not_taken(ending):
        return None
    if state.cancelling or not (state.foreign is not None or turn.outlasted_foreign):
        return None
    return replace(state, current=replace(turn, sent=False, outlasted_foreign=False))


def never_ran(state: TurnState, ending: TurnEnded) -> list[Row]:
    """The current turn's prompt, if `ending` leaves it neither run, nor withdrawn, nor queued."""
    if (turn := state.current) is None or turn.rounds or _row_to_put_back(turn, ending):
        return []
    if (turn.sent and not _was_not_taken(ending)) or ending.stop_reason == "cancelled":
        return []
    return [turn.row or Row("", turn.prompt.text, images=turn.prompt.images, check=turn.check)]


def cut_short(state: TurnState) -> list[Row]:
    """The prompts outside the queue that will never run if the session closes now."""
    turn = state.current
    ending = (turn and turn.ending) or TurnEnded("closing")
    words = (Row("", text) for text in ending.unused_interjections)
    return [*never_ran(state, ending), *words, *armed_rows(state)]


def armed_rows(state: TurnState) -> list[Row]:
    """The prompt that waits to be sent now, unless a row holds it meanwhile."""
    if (armed := state.armed) is None or armed.from_row:
        return []
    return [Row("", armed.prompt.text, images=armed.prompt.images, check=armed.check)]


def is_arm_lost(state: TurnState, ending: TurnEnded) -> bool:
    return bool(_why_arm_is_lost(state, ending, None))


def arm(state: TurnState, armed: PendingSendNow) -> Step:
    section = SendNowSection(True, armed.prompt.text, armed.from_row, armed.turn)
    return replace(state, armed=armed), [MetaEvent(Delta(send_now=section), cause=armed.cause)]


def disarm(state: TurnState, reason: str, *, detail: str = "", cause: str = "") -> Step:
    if state.armed is None:
        return state, []
    delta = Delta(send_now=SendNowSection(), reason=reason, detail=detail)
    return replace(state, armed=None), [MetaEvent(delta, cause=cause or state.armed.cause)]


def settlement(state: TurnState, ending: TurnEnded, *, one_shot: bool) -> Settlement:
    """What the queue must do as the current turn ends."""
    assert state.current
    base = Settlement(unused_interjections=ending.unused_interjections)
    if _was_not_taken(ending):
        is_free = state.current.outlasted_foreign and state.foreign is None
        return replace(base, put_back=_row_to_put_back(state.current, ending), take_head=is_free)
    if ending.error or (one_shot and ending.stop_reason != "end_turn"):
        return replace(base, clear=True)
    if state.foreign is not None:
        return base
    if state.armed and not state.armed.from_row:
        return base
    return replace(base, take_row=state.armed.from_row if state.armed else "", take_head=True)


def settle(
    state: TurnState,
    ending: TurnEnded,
    queued: Sequence[QueueEvent],
    pending: int,
) -> Step:
    """End the current turn and begin its successor, given what the queue did and has left."""
    assert state.current
    current, error, recorded = state.current, ending.error, state.current.recorded
    failure = error.message if error else current.verdict.error if current.verdict else ""
    put_back = _row_to_put_back(current, ending)
    sent = next((event.queue for event in queued if event.queue_change == "sent"), None)
    lost = _why_arm_is_lost(state, ending, sent)
    idle = replace(
        state, current=None, cancelling=False, error="" if put_back or not error else error.message
    )
    idle, disarming = disarm(idle, lost) if lost else (idle, [])
    after, beginning = succeed(idle, sent)
    ended = Turn(
        current.id,
        "ended",
        stop_reason=ending.stop_reason,
        err=failure,
        err_class=error.error_class if error else failure and "check",
        synthetic=_was_not_taken(ending) or not current.sent,
        next=after.current.id if after.current else "",
        pending=pending,
        checkpoint=recorded.turn,
        files=recorded.files,
        more_files=recorded.more_files,
        check=current.report,
    )
    agents_end = (
        [] if ended.synthetic else [ErrorEvent(error) if error else DoneEvent(ending.stop_reason)]
    )
    if put_back:
        queued = [replace(event, cause=current.cause) for event in queued]
    return after, [
        *agents_end,
        *queued,
        TurnEvent(ended, cause=current.cause),
        *disarming,
        *beginning,
    ]


def succeed(state: TurnState, row: Row | None) -> Step:
    """Begin the armed prompt, or else the row that the queue has given up."""
    prompt = AgentPrompt(row.text, row.images) if row else None
    if state.armed:
        armed = state.armed
        return begin(state, prompt or armed.prompt, "send_now", armed.cause, row, armed.check)
    return begin(state, prompt, "drain", "", row) if prompt else (state, [])


def close(state: TurnState) -> Step:
    events: list[Event] = []
    if state.current:
        turn, recorded = state.current, state.current.recorded
        ended = Turn(
            turn.id,
            "ended",
            stop_reason="closing",
            synthetic=True,
            check=turn.report,
            checkpoint=recorded.turn,
            files=recorded.files,
            more_files=recorded.more_files,
        )
        events.append(TurnEvent(ended, cause=state.current.cause))
    return TurnState("closed", state.count, error=state.error), events + disarm(state, "closing")[1]


def _was_not_taken(ending: TurnEnded) -> bool:
    return ending.error is not None and ending.error.error_class in NOT_TAKEN


def _row_to_put_back(current: Running, ending: TurnEnded) -> Row | None:
    return current.row if ending.error and ending.error.error_class == "foreign_turn" else None


def _why_arm_is_lost(state: TurnState, ending: TurnEnded, sent: Row | None) -> str:
    if state.armed is None:
        return ""
    if ending.error:
        return "turn_failed"
    if state.foreign is not None:
        return "other_turn"
    return "row_gone" if state.armed.from_row not in ("", sent and sent.id) else ""
