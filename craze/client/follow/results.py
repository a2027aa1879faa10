"""What a command reports of a prompt. These classes are its JSON."""

import shlex
from dataclasses import replace

from craze.client.follow.follower import Ending, PromptFollower
from craze.client.follow.handles import Handle
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from protocol.control.results import AutoAnswer, CheckReport, TurnResult
from protocol.control.session_info import HeadAsk
from protocol.control.settings import Usage
from protocol.frozen import frozen

EXIT_CODES: dict[str, int] = {
    "completed": 0,
    "idle": 0,
    "failed": 3,
    "cancelled": 3,
    "dropped": 3,
    "needs_input": 4,
    "running": 5,
}
TEXT_WITHHELD = "the journal was off, so the message and a check's output were not stored"
_CHOICES = {"permission": "--allow|--reject", "question": "--option N", "plan": "--accept|--reject"}


@frozen
class FollowedSession:
    """The session that a report is about, and the commands that lead back to it."""

    session: str = ""
    flags: str = ""
    provider: str = ""
    model: str = ""
    workspace: str = ""
    incarnation: str = ""
    check_flags: str = ""
    """A check that the session may not have been given yet."""

    @property
    def short(self) -> str:
        return short_id(self.session)

    @property
    def attach(self) -> str:
        return self.session and f"craze attach --session {self.short}{self.flags}"

    @property
    def send(self) -> str:
        return f"craze send {self.short}{self.flags} <prompt>"

    def wait(self, handle: object = "") -> str:
        start = f" --from {handle}" if handle else ""
        return f"craze wait {self.short}{self.flags}{start}{self.check_flags}"


@frozen
class PendingAsk:
    id: str
    kind: str
    summary: str
    answer: str
    """The command that answers it, with the choice left open."""


@frozen(kw_only=True)
class ResultJson:
    status: str
    session: str
    short: str
    provider: str


@frozen(kw_only=True)
class Receipt(ResultJson):
    """Where a prompt went: its status is `started` or `queued`."""

    turn: str = ""
    row: str = ""
    position: int = 0
    handle: str
    attach: str


@frozen(kw_only=True)
class Result(ResultJson):
    model: str
    number: int = 0
    """The turn's number for `craze result`."""
    turn: str = ""
    row: str = ""
    directory: str = ""
    branch: str = ""
    message: str | None = None
    plan: str = ""
    stop_reason: str = ""
    error: str = ""
    tool_calls: int | None = None
    duration_ms: int | None = None
    files: tuple[str, ...] | None = None
    more_files: int = 0
    """How many more there are than `files` has room for."""
    checkpoint: int = 0
    """The turn's number for `craze diff` and `craze rewind`."""
    check: CheckReport | None = None
    usage: Usage | None = None
    auto_answered: tuple[AutoAnswer, ...] = ()
    notes: tuple[str, ...] = ()
    ask: PendingAsk | None = None
    blocked_by: str = ""
    handle: str = ""
    partial: bool = False
    message_cut: bool = False
    message_file: str = ""
    attach: str


def bare_result(subject: FollowedSession, status: str, error: str = "") -> Result:
    """For a prompt that never ran. The counts of an ended one are there even when zero."""
    is_over = status not in ("idle", "running", "needs_input")
    return Result(
        status=status,
        session=subject.session,
        short=subject.short,
        provider=subject.provider,
        model=subject.model,
        error=error,
        message="" if is_over else None,
        tool_calls=0 if is_over else None,
        duration_ms=0 if is_over else None,
        files=() if is_over else None,
        attach=subject.attach,
    )


def result_of(subject: FollowedSession, follower: PromptFollower, ending: Ending) -> Result:
    """From the events that the follower saw. `ending` is dated now if the prompt is not over."""
    work, scene, recorded = follower.work, follower.scene, ending.checkpoint
    work.recorded_files = recorded.files if recorded else None
    is_plan = ending.status == "cancelled" and work.returned_plan and not ending.check
    base = TurnResult(
        status="completed" if is_plan else ending.status,
        stop_reason=ending.stop_reason,
        error=ending.error,
        check=ending.check,
        turn=follower.turn or follower.handle.foreign or "",
        row=follower.handle.row,
        directory=subject.workspace,
        more_files=recorded.more_files if recorded else 0,
        checkpoint=recorded.turn if recorded else 0,
    )
    result = replace(reported(subject, work.added_to(base, ending.at)), partial=follower.partial)
    if ending.status not in ("running", "needs_input"):
        return result
    ask = next(iter(scene.asks.values())) if ending.status == "needs_input" else None
    is_blocked = ask is not None and follower.stage == "queued"
    blocked_by = (scene.turn or scene.foreign or "") if is_blocked else ""
    return replace(unfinished(subject, result, follower.handle, ask), blocked_by=blocked_by)


def reported(subject: FollowedSession, result: TurnResult) -> Result:
    """A turn's result, as a command reports it."""
    bare = bare_result(subject, result.status, result.error)
    return replace(
        bare,
        provider=subject.provider or result.provider,
        model=result.model or subject.model,
        number=result.number,
        turn=result.turn,
        row=result.row,
        directory=result.directory,
        branch=result.branch,
        message=result.message or bare.message,
        plan=result.plan,
        stop_reason=result.stop_reason,
        tool_calls=result.tool_calls or bare.tool_calls,
        duration_ms=result.duration_ms or bare.duration_ms,
        files=result.files or bare.files,
        more_files=result.more_files,
        checkpoint=result.checkpoint,
        check=result.check,
        usage=result.usage,
        auto_answered=tuple(
            AutoAnswer(each.kind, row_text(each.summary), row_text(each.choice))
            for each in result.auto_answered
        ),
        notes=(*result.notes, TEXT_WITHHELD) if result.text_withheld else result.notes,
        message_cut=result.message_cut,
    )


def unfinished(
    subject: FollowedSession, result: Result, handle: Handle, ask: HeadAsk | None
) -> Result:
    """`result`, for a prompt that is not over: what it waits for, and the way back to it."""
    return replace(
        result,
        status="needs_input" if ask else "running",
        ask=_pending(subject, ask) if ask else None,
        handle=str(handle),
    )


def _pending(subject: FollowedSession, ask: HeadAsk) -> PendingAsk:
    words = ("craze answer", subject.short, shlex.quote(ask.id) + subject.flags)
    answer = " ".join((*words, _CHOICES.get(ask.kind, ""))).rstrip()
    return PendingAsk(ask.id, ask.kind, row_text(ask.summary or ask.label), answer)
