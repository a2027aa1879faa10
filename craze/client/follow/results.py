"""Results and receipts: what a command reports of a prompt. Their fields are its JSON."""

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
    "blocked": 3,
    "needs_input": 4,
    "running": 5,
}
TEXT_WITHHELD = "the journal was off, so the message and a check's output were not stored"
_CHOICES = {"permission": "--allow|--reject", "question": "--option N", "plan": "--accept|--reject"}


@frozen
class FollowedSession:
    """The session that a report is about, and the command lines that reach it again."""

    session: str = ""
    flags: str = ""
    """The flags that name its machine, after a space. Empty for this machine."""
    provider: str = ""
    model: str = ""
    workspace: str = ""
    incarnation: str = ""
    check_flags: str = ""
    """The flags of a check that the session may not have been given yet."""

    @property
    def short(self) -> str:
        return short_id(self.session)

    @property
    def attach(self) -> str:
        return f"craze attach --session {self.short}{self.flags}" if self.session else ""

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
    """The members that begin both a receipt and a result."""

    status: str
    session: str
    short: str
    provider: str


@frozen(kw_only=True)
class Receipt(ResultJson):
    """Where a prompt went: its status is `started`, `queued`, `waiting` or `blocked`."""

    turn: str = ""
    row: str = ""
    position: int = 0
    reason: str = ""
    """Why the session has not started. There is then no handle."""
    handle: str
    attach: str


@frozen(kw_only=True)
class Result(ResultJson):
    """How a prompt ended, or how it stands if the command stopped waiting."""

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
    """How many changed files did not fit in `files`."""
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


def bare_result(followed: FollowedSession, status: str, error: str = "") -> Result:
    """A result with no turn behind it. If it has ended, its counts are zero and not absent."""
    is_over = status not in ("idle", "running", "needs_input")
    return Result(
        status=status,
        session=followed.session,
        short=followed.short,
        provider=followed.provider,
        model=followed.model,
        error=error,
        message="" if is_over else None,
        tool_calls=0 if is_over else None,
        duration_ms=0 if is_over else None,
        files=() if is_over else None,
        attach=followed.attach,
    )


def result_from_events(
    followed: FollowedSession, follower: PromptFollower, ending: Ending
) -> Result:
    """Build a result from the events that the follower saw.

    For a prompt that is not over, `ending.at` is the present time.
    """
    output, activity, recorded = follower.output, follower.activity, ending.checkpoint
    output.recorded_files = recorded.files if recorded else None
    is_plan = ending.status == "cancelled" and output.returned_plan and not ending.check
    base = TurnResult(
        status="completed" if is_plan else ending.status,
        stop_reason=ending.stop_reason,
        error=ending.error,
        check=ending.check,
        turn=follower.turn or follower.handle.foreign or "",
        row=follower.handle.row,
        directory=followed.workspace,
        more_files=recorded.more_files if recorded else 0,
        checkpoint=recorded.turn if recorded else 0,
    )
    result = replace(
        result_from_stored(followed, output.added_to(base, ending.at)), partial=follower.partial
    )
    if ending.status not in ("running", "needs_input"):
        return result
    ask = next(iter(activity.asks.values())) if ending.status == "needs_input" else None
    is_blocked = ask is not None and follower.phase == "queued"
    blocked_by = (activity.turn or activity.foreign or "") if is_blocked else ""
    return replace(unfinished(followed, result, follower.handle, ask), blocked_by=blocked_by)


def result_from_stored(followed: FollowedSession, result: TurnResult) -> Result:
    """Turn a result that the session stored into the one that a command reports."""
    bare = bare_result(followed, result.status, result.error)
    return replace(
        bare,
        provider=result.provider or followed.provider,
        model=result.model or followed.model,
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
    followed: FollowedSession, result: Result, handle: Handle, ask: HeadAsk | None
) -> Result:
    """Mark `result` as not over, with the ask that it waits for and a handle to wait from."""
    return replace(
        result,
        status="needs_input" if ask else "running",
        ask=_pending(followed, ask) if ask else None,
        handle=str(handle),
    )


def _pending(followed: FollowedSession, ask: HeadAsk) -> PendingAsk:
    words = ("craze answer", followed.short, shlex.quote(ask.id) + followed.flags)
    answer = " ".join((*words, _CHOICES.get(ask.kind, ""))).rstrip()
    return PendingAsk(ask.id, ask.kind, row_text(ask.summary or ask.label), answer)
