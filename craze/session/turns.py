"""The turn state machine: every transition, as a pure function. `TurnRunner` carries them out.

A session is `starting`, then `open` or `start_failed`, and at last `closed`. While it is open, it
runs one turn of its own at a time, and `TurnState.step` says how far that turn has come:

    step        on                                  transition       next step
    ----------  ----------------------------------  ---------------  -----------------
    idle        a prompt, or the head of the queue  begin            waiting
    waiting     the agent and checkpoint are ready  mark_sent        with_agent
    waiting     a cancel, or the agent cannot start finish           finished
    with_agent  the agent ends its turn, or dies    finish           finished
    with_agent  it stops while its limits change    pause            paused
    with_agent  it is too busy for a later prompt   hold_retry       waiting
    paused      the new limits hold                 resume           with_agent
    paused      a cancel, or the agent cannot start finish           finished
    finished    files recorded, at a usage limit    hold_for_limit   waiting
    finished    files recorded, and a check is due  start_check      checking
    finished    files recorded, and none is due     settle           idle, or waiting
    checking    the check fails, with rounds left   finish_check     waiting
    checking    it ends in any other way            finish_check     finished
    any         the session closes                  close            idle

Three things can hold at any step, and do not change it:

- `foreign`: the agent is in a turn that it began by itself. Prompts queue behind it.
- `cancelling`: the agent has been asked to stop. Its own report, or its death, ends the turn.
- `send_now`: a prompt has cancelled the running turn, and will go ahead of the queue.

`settle` ends a turn and begins the next in one transition, and so in one batch of events. No client
ever sees an idle session with prompts that are about to run.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from craze.agents.interface import AgentPrompt, TurnEnded
from craze.session import continuations
from craze.session.check_rules import CheckDecision, retry_prompt
from craze.session.queue_rules import AtTurnEnd, one_check
from craze.workspace.checkpoints.interface import UNRECORDED, CheckpointResult
from protocol.control import events as ev
from protocol.control.commands import PromptMode
from protocol.control.errors import Refusal
from protocol.control.results import Check, CheckReport
from protocol.control.settings import Delta, DisarmReason, SendNowSection
from protocol.control.workspace import PATHS
from protocol.frozen import frozen
from protocol.transcript.notes import CHECKING

Phase: TypeAlias = Literal["starting", "start_failed", "open", "closed"]
Step: TypeAlias = Literal["idle", "waiting", "with_agent", "paused", "finished", "checking"]
Admission: TypeAlias = Literal["start", "queue", "send_now", "interject"]
NOT_TAKEN = ("foreign_turn", "prompt_in_flight")
"""The classes of error by which an agent says that it never began the turn."""


@frozen
class OwnTurn:
    """A turn that the session began, as opposed to a foreign one."""

    id: str
    prompt: AgentPrompt
    cause: str
    row: ev.Row | None = None
    """The queue row to put back if the agent is too busy. None once the agent has begun."""
    sent: bool = False
    paused: bool = False
    resumed: tuple[str, ...] = ()
    """What the agent was sent after a pause: the text that makes it go on, then any answers."""
    ending: TurnEnded | None = None
    checking: bool = False
    ends_at_plan: bool = False
    """The session cancelled it because nobody could accept its plan, which is its result."""
    outlasted_foreign: bool = False
    """A foreign turn has ended meanwhile, and so could not start the queue's next prompt."""
    undelivered: tuple[str, ...] = ()
    """The texts of answers that the agent has not taken as interjections."""
    interjected: str = ""
    """The text of the latest answer, if the agent has taken it and not yet responded."""
    check: Check | None = None
    decision: CheckDecision | None = None
    """What the check's latest run came to."""
    recorded: CheckpointResult = UNRECORDED
    """The files that all its rounds have changed so far."""
    request: AgentPrompt | None = None
    """The prompt that began the work, once an agent has had it and `prompt` is a later one."""
    limit: ev.Err | None = None
    """The usage limit that it waits for. Only a turn at the step `waiting` has one."""
    releases: int = 0
    """How often it has stopped waiting for one. Each time, its files are recorded anew."""
    tries_anyway: bool = False
    """A client wants it sent even though its account is known to be limited."""
    names_files: bool = False
    """It recovers a turn, and its prompt does not name that turn's files yet."""

    @property
    def report(self) -> CheckReport | None:
        if self.decision:
            return self.decision.report
        return CheckReport(self.check.command, passed=False, rounds=0) if self.check else None

    @property
    def rounds(self) -> int:
        """How many times its check has run."""
        return self.decision.report.rounds if self.decision else 0

    @property
    def has_later_prompt(self) -> bool:
        """Whether its prompt goes on with earlier work: after a check, a limit or a crash."""
        return bool(self.rounds or self.request)

    @property
    def begins_with_check(self) -> bool:
        return bool(self.check and self.check.alone and not self.rounds)


@frozen
class ResumedTurn:
    """The rest of a turn that an earlier host began."""

    prompt: AgentPrompt
    check: Check | None
    request: AgentPrompt | None = None
    files: tuple[str, ...] = ()
    names_files: bool = False


@frozen
class PendingSendNow:
    """A prompt that waits for the end of the turn which it cancelled. The wire calls it armed."""

    prompt: AgentPrompt
    from_row: str
    turn: str
    cause: str
    check: Check | None = None


@frozen
class TurnState:
    phase: Phase = "starting"
    count: int = 0
    current: OwnTurn | None = None
    foreign: str | None = None
    cancelling: bool = False
    send_now: PendingSendNow | None = None
    error: str = ""
    """Why the start, or the last turn, failed."""

    @property
    def step(self) -> Step:
        if (turn := self.current) is None:
            return "idle"
        if turn.ending:
            return "checking" if turn.checking else "finished"
        if turn.paused:
            return "paused"
        return "with_agent" if turn.sent else "waiting"

    @property
    def turn(self) -> OwnTurn:
        """The current turn, at any step but `idle`."""
        assert self.current
        return self.current

    @property
    def active_turn(self) -> str | None:
        """The id of the turn, own or foreign, behind which a prompt would have to wait."""
        return self.current.id if self.current else self.foreign


Transition: TypeAlias = tuple[TurnState, list[ev.Event]]
"""The next state and its events. A transition that has no events returns only the state."""

# What is allowed. Each of these raises `Refusal`.


def require_open(state: TurnState) -> None:
    if state.phase != "open":
        why = {"starting": "is still starting", "start_failed": "did not start"}
        raise Refusal("not_accepting", f"the session {why.get(state.phase, 'is closing')}")


def require_not_closed(state: TurnState) -> None:
    if state.phase == "closed":
        require_open(state)


def admit_prompt(state: TurnState, mode: PromptMode, *, can_interject: bool) -> Admission:
    require_open(state)
    if mode == "interject":
        if not can_interject and (state.current or state.foreign is None):
            raise Refusal("unsupported", "this agent takes no interjections")
        if state.step not in ("with_agent", "paused"):
            raise Refusal("not_in_turn", "there is no turn to add to")
        return "interject"
    if state.active_turn is None:
        return "start"
    if mode == "queue":
        return "queue"
    if state.current is None:
        raise Refusal("foreign_turn", "the agent is in a turn of its own")
    if state.send_now:
        raise Refusal("already_submitted", "another prompt is already waiting to be sent now")
    return "send_now"


def admit_cancel(state: TurnState, turn_id: str, *, asks_open: bool) -> None:
    require_not_closed(state)
    if turn_id:
        _require_current(state, turn_id)
    if state.active_turn is None and not asks_open:
        raise Refusal("not_accepting", "there is nothing to cancel")


def _require_current(state: TurnState, turn_id: str) -> None:
    if state.current is None or state.current.id != turn_id:
        raise Refusal("stale_turn", f"{turn_id[:64]} is not the running turn")


# The session's phases.


def finish_start(state: TurnState, error: str | None) -> TurnState:
    return replace(state, phase="open" if error is None else "start_failed", error=error or "")


def close(state: TurnState) -> Transition:
    _, events = disarm(state, "closing")
    if turn := state.current:
        ended = replace(_ended(turn, "closing"), synthetic=True)
        events = [ev.TurnEvent(ended, cause=turn.cause), *events]
    return TurnState("closed", state.count, error=state.error), events


# From the beginning of a turn until the agent has finished.


def begin(
    state: TurnState,
    prompt: AgentPrompt,
    origin: ev.TurnOrigin,
    cause: str,
    row: ev.Row | None = None,
    check: Check | None = None,
) -> Transition:
    turn = OwnTurn(f"turn-{state.count + 1}", prompt, cause, row, check=row.check if row else check)
    turn = replace(turn, tries_anyway=origin == "send_now")
    origin = "check" if turn.begins_with_check and origin != "send_now" else origin
    started = ev.Turn(turn.id, "started", prompt.text, origin, check=turn.report)
    return TurnState(state.phase, state.count + 1, turn), [ev.TurnEvent(started, cause=cause)]


def begin_resumed(state: TurnState, rest: ResumedTurn, cause: str) -> Transition:
    state, events = begin(state, rest.prompt, "submit", cause, check=rest.check)
    recorded = CheckpointResult(files=rest.files) if rest.files else UNRECORDED
    turn = replace(
        state.turn, request=rest.request, recorded=recorded, names_files=rest.names_files
    )
    return replace(state, current=turn), events


def name_files(state: TurnState, files: tuple[str, ...]) -> TurnState:
    """Tell the agent of a recovered turn, and its result, which files had changed."""
    state = add_recorded(state, CheckpointResult(files=files)) if files else state
    turn = state.turn
    assert turn.request
    text = continuations.after_interruption(turn.request.text, turn.recorded.files or ())
    return replace(state, current=replace(turn, prompt=AgentPrompt(text), names_files=False))


def start_next(state: TurnState, row: ev.Row | None) -> Transition:
    """Begin the pending send-now, or else the row that was taken from the queue, if any."""
    prompt = AgentPrompt(row.text, row.images) if row else None
    if pending := state.send_now:
        return begin(state, prompt or pending.prompt, "send_now", pending.cause, row, pending.check)
    return begin(state, prompt, "drain", "", row) if prompt else (state, [])


def mark_sent(state: TurnState) -> TurnState:
    return replace(state, current=replace(state.turn, sent=True))


def pause(state: TurnState, unused_interjections: tuple[str, ...]) -> TurnState:
    if state.step != "with_agent":
        return state
    texts = (*state.turn.undelivered, *unused_interjections)
    return replace(state, current=replace(state.turn, paused=True, row=None, undelivered=texts))


def forget_delivery(state: TurnState) -> TurnState:
    """The agent exited before it took its prompt. A paused turn then has nothing to go on with."""
    if state.step != "paused" or state.turn.resumed:
        return state
    return replace(state, current=replace(state.turn, paused=False, sent=False))


def resume(state: TurnState, text: str) -> tuple[TurnState, AgentPrompt]:
    """Also returns the prompt that makes the agent go on: `text`, and the undelivered answers."""
    turn = replace(
        state.turn, paused=False, resumed=(text, *state.turn.undelivered), undelivered=()
    )
    return replace(state, current=turn), AgentPrompt("\n\n".join(turn.resumed))


def finish(state: TurnState, ending: TurnEnded) -> TurnState:
    """The agent's part is over. The answers that it never saw will be the next prompts."""
    turn, was_cancelled = state.turn, ending.stop_reason == "cancelled"
    # An agent that takes a rejection for a cancel, as Codex does, drops the interjection with it.
    dropped = (
        [turn.interjected] if turn.interjected and was_cancelled and not state.cancelling else []
    )
    unused = (*dropped, *turn.undelivered, *ending.unused_interjections)
    stop_reason = "end_turn" if turn.ends_at_plan and was_cancelled else ending.stop_reason
    ending = replace(ending, stop_reason=stop_reason, unused_interjections=unused)
    finished = replace(state, current=replace(turn, ending=ending, limit=None), cancelling=False)
    # If the agent finished before it saw the cancel, the cancel still skips the check.
    return _cancel_check(finished) if state.cancelling and not turn.ends_at_plan else finished


def hold_for_limit(state: TurnState) -> TurnState:
    """The agent stopped at a usage limit. The turn waits, with a prompt that makes it go on."""
    request = state.turn.request or state.turn.prompt
    held = _next_round(state, continuations.after_limit(request.text))
    return replace(state, current=replace(held, limit=_ending(state).error))


def with_limit(state: TurnState, limit: ev.Err | None) -> TurnState:
    return replace(state, current=replace(state.turn, limit=limit))


def release(state: TurnState, *, tries_anyway: bool) -> TurnState:
    turn = replace(state.turn, limit=None, releases=state.turn.releases + 1)
    return replace(state, current=replace(turn, tries_anyway=tries_anyway))


def follow_foreign(state: TurnState, foreign: ev.ForeignTurn) -> TurnState:
    if foreign.running:
        return replace(state, foreign=foreign.id)
    if state.current is None:
        return replace(state, foreign=None, cancelling=False)
    return replace(state, foreign=None, current=replace(state.current, outlasted_foreign=True))


# Cancels, and the send-now.


def request_cancel(state: TurnState) -> tuple[TurnState, str | None]:
    """Also returns the id of the turn that the agent must now be asked to stop, if there is one."""
    state = _cancel_check(state)
    if state.cancelling or state.step in ("waiting", "paused"):
        return state, None
    turn_id = state.turn.id if state.step == "with_agent" else state.foreign
    return replace(state, cancelling=turn_id is not None), turn_id


def end_at_plan(state: TurnState) -> TurnState:
    """Make the turn end as completed, though a cancel is about to stop it."""
    return replace(state, current=state.current and replace(state.current, ends_at_plan=True))


def arm(state: TurnState, pending: PendingSendNow) -> Transition:
    delta = Delta(
        send_now=SendNowSection(True, pending.prompt.text, pending.from_row, pending.turn)
    )
    return replace(state, send_now=pending), [ev.MetaEvent(delta, cause=pending.cause)]


def disarm(
    state: TurnState, reason: DisarmReason, *, detail: str = "", cause: str = ""
) -> Transition:
    if state.send_now is None:
        return state, []
    delta = Delta(send_now=SendNowSection(), reason=reason, detail=detail)
    return replace(state, send_now=None), [ev.MetaEvent(delta, cause=cause or state.send_now.cause)]


def why_send_now_is_lost(state: TurnState, sent: ev.Row | None) -> DisarmReason | None:
    """Why the send-now cannot follow the finished turn. `sent` is the row that the queue gave."""
    if state.send_now is None:
        return None
    if _ending(state).error:
        return "turn_failed"
    if state.foreign is not None:
        return "other_turn"
    return None if state.send_now.from_row in ("", sent and sent.id) else "row_gone"


# The text of an answer goes from `undelivered` to `interjected`, and is then forgotten.


def offer_answer_text(state: TurnState, text: str) -> TurnState:
    return replace(state, current=replace(state.turn, undelivered=(*state.turn.undelivered, text)))


def answer_text_taken(state: TurnState, text: str) -> TurnState:
    if (turn := state.current) is None or text not in turn.undelivered:
        return state
    rest = tuple(each for each in turn.undelivered if each != text)
    return replace(state, current=replace(turn, undelivered=rest, interjected=text))


def agent_responded(state: TurnState) -> TurnState:
    """The agent has spoken or asked again, so its model has seen what was interjected."""
    if (turn := state.current) is None or not turn.interjected:
        return state
    return replace(state, current=replace(turn, interjected=""))


# The check.


def add_check(state: TurnState, turn_id: str, check: Check) -> TurnState:
    _require_current(state, turn_id)
    return replace(state, current=replace(state.turn, check=one_check(state.turn.check, check)))


def is_check_due(state: TurnState) -> bool:
    if (turn := state.current) is None or turn.check is None or turn.ending is None:
        return False
    return turn.ending.stop_reason == "end_turn" and not turn.ending.error


def start_check(state: TurnState, check: Check) -> Transition:
    turn = replace(state.turn, checking=True, row=None)
    notice = ev.Notice(CHECKING + check.command, "check")
    return replace(state, current=turn), [ev.NoticeEvent(notice)]


def finish_check(state: TurnState, decision: CheckDecision) -> Transition:
    turn = replace(state.turn, checking=False, decision=decision)
    if decision.report.passed or decision.error:
        return replace(state, current=turn), [ev.NoticeEvent(ev.Notice(decision.line, "check"))]
    text = retry_prompt(decision.report)
    retry = replace(_next_round(state, text), decision=decision)
    failed = ev.NoticeEvent(ev.Notice(decision.line, "check_round"))
    return replace(state, current=retry), [failed, ev.UserEvent(text, interjection=True)]


def hold_retry(state: TurnState, ending: TurnEnded) -> TurnState | None:
    """Make a later prompt wait again, if a foreign turn made the agent refuse it. Else None."""
    turn = state.turn
    if turn.resumed:  # The agent took `turn.prompt`, so it is the one to go on that must wait.
        text, *answers = turn.resumed
        turn = replace(turn, prompt=AgentPrompt(text), request=turn.request or turn.prompt)
        turn = replace(turn, resumed=(), undelivered=(*answers, *turn.undelivered))
    met_foreign = state.foreign is not None or turn.outlasted_foreign
    if turn.has_later_prompt and was_not_taken(ending) and met_foreign and not state.cancelling:
        return replace(state, current=replace(turn, sent=False, outlasted_foreign=False))
    return None


def _cancel_check(state: TurnState) -> TurnState:
    """A cancel after the agent's part still skips the check, or the wait for a limit."""
    if not (is_check_due(state) or (state.step == "finished" and _ending(state).limit)):
        return state
    ending = replace(_ending(state), stop_reason="cancelled", error=None, limit=None)
    return replace(state, current=replace(state.turn, ending=ending))


# The end of a turn.


def add_recorded(state: TurnState, part: CheckpointResult) -> TurnState:
    """Add the files that the latest round changed to those of the earlier rounds."""
    earlier = state.turn.recorded
    if earlier.files is not None:
        files = tuple(dict.fromkeys((*earlier.files, *(part.files or ()))))
        more = max(earlier.more_files, part.more_files) + len(files[PATHS:])
        part = CheckpointResult(
            turn=earlier.turn or part.turn, files=files[:PATHS], more_files=more
        )
    return replace(state, current=replace(state.turn, recorded=part))


def queue_change_at_end(state: TurnState, *, one_shot: bool) -> AtTurnEnd:
    """What the queue must do before `settle`."""
    turn, ending, pending = state.turn, _ending(state), state.send_now
    change = AtTurnEnd(unused_interjections=ending.unused_interjections)
    if was_not_taken(ending):
        is_free = turn.outlasted_foreign and state.foreign is None
        return replace(change, put_back=row_to_put_back(turn, ending), take_head=is_free)
    if ending.error or (one_shot and ending.stop_reason != "end_turn"):
        return replace(change, clear=True)
    if state.foreign is not None or (pending and not pending.from_row):
        return change
    return replace(change, take_row=pending.from_row if pending else "", take_head=True)


def settle(state: TurnState, queue_events: Sequence[ev.QueueEvent], queued: int) -> Transition:
    """End the finished turn and begin the next, given what the queue did and how many it holds."""
    turn, ending = state.turn, _ending(state)
    error, put_back = ending.error, row_to_put_back(turn, ending)
    sent = next((event.queue for event in queue_events if event.queue_change == "sent"), None)

    shown_error = error.message if error and not put_back else ""
    idle = replace(state, current=None, cancelling=False, error=shown_error)
    lost = why_send_now_is_lost(state, sent)
    idle, disarmed = disarm(idle, lost) if lost else (idle, [])
    after, begun = start_next(idle, sent)

    synthetic = was_not_taken(ending) or not turn.sent
    ended = replace(_ended(turn, ending.stop_reason), synthetic=synthetic, pending=queued)
    if after.current:
        ended = replace(ended, next=after.current.id)
    if error:
        ended = replace(ended, err=error.message, err_class=error.error_class)
    elif turn.decision and turn.decision.error:
        ended = replace(ended, err=turn.decision.error, err_class="check")

    events: list[ev.Event] = []
    if not synthetic:
        events.append(ev.ErrorEvent(error) if error else ev.DoneEvent(ending.stop_reason))
    events += [replace(event, cause=turn.cause) if put_back else event for event in queue_events]
    return after, [*events, ev.TurnEvent(ended, cause=turn.cause), *disarmed, *begun]


def was_not_taken(ending: TurnEnded) -> bool:
    return ending.error is not None and ending.error.error_class in NOT_TAKEN


def row_to_put_back(turn: OwnTurn, ending: TurnEnded) -> ev.Row | None:
    return turn.row if ending.error and ending.error.error_class == "foreign_turn" else None


def _next_round(state: TurnState, text: str) -> OwnTurn:
    """The finished turn at the step `waiting` again, with `text` as its next prompt."""
    turn = state.turn
    return OwnTurn(
        turn.id,
        AgentPrompt(text),
        turn.cause,
        undelivered=_ending(state).unused_interjections,
        check=turn.check,
        decision=turn.decision,
        recorded=turn.recorded,
        request=turn.request or turn.prompt,
    )


def _ending(state: TurnState) -> TurnEnded:
    assert state.turn.ending
    return state.turn.ending


def _ended(turn: OwnTurn, stop_reason: str) -> ev.Turn:
    return ev.Turn(
        turn.id,
        "ended",
        stop_reason=stop_reason,
        checkpoint=turn.recorded.turn,
        files=turn.recorded.files,
        more_files=turn.recorded.more_files,
        check=turn.report,
    )
