"""What a command reports of a prompt. These classes are its JSON."""

import shlex
from dataclasses import replace
from pathlib import PurePosixPath

from craze.client.follow.follower import Ending, Follower, Status
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from protocol.control.asks import Plan, Question, kind_of, summary_of
from protocol.control.documents import HeadAsk
from protocol.control.settings import Usage
from protocol.frozen import frozen
from protocol.times import Time, parse_time

EXIT_CODES: dict[str, int] = {
    "completed": 0,
    "idle": 0,
    "failed": 3,
    "cancelled": 3,
    "dropped": 3,
    "needs_input": 4,
    "running": 5,
}
_CHOICES = {"permission": "--allow|--reject", "question": "--option N", "plan": "--accept|--reject"}


@frozen
class Subject:
    """The session that a report is about, and the commands that lead back to it."""

    session: str = ""
    flags: str = ""
    provider: str = ""
    model: str = ""
    workspace: str = ""
    incarnation: str = ""
    check_flags: str = ""
    """Whoever goes on waiting must go on checking."""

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
class AutoAnswer:
    kind: str
    summary: str
    choice: str


@frozen
class PendingAsk:
    id: str
    kind: str
    summary: str
    answer: str
    """The command that answers it, with the choice left open."""


@frozen
class CheckReport:
    command: str
    passed: bool
    rounds: int
    """How many times it ran to its end."""
    exit_code: int | None = None
    output: str = ""
    """The end of what it printed, if it failed."""


@frozen(kw_only=True)
class Report:
    status: str
    session: str
    short: str
    provider: str


@frozen(kw_only=True)
class Receipt(Report):
    """Where a prompt went: its status is `started` or `queued`."""

    turn: str = ""
    row: str = ""
    position: int = 0
    handle: str
    attach: str


@frozen(kw_only=True)
class Result(Report):
    model: str
    turn: str = ""
    row: str = ""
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


def bare_result(subject: Subject, status: Status, error: str = "") -> Result:
    """For a prompt that never ran. The counts of an ended one are there even when zero."""
    is_over = EXIT_CODES[status] == EXIT_CODES["failed"] or status == "completed"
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


def result_of(subject: Subject, follower: Follower, ending: Ending) -> Result:
    """`ending` has a status, and is dated now if the prompt is not over."""
    work, scene, status = follower.work, follower.scene, ending.status
    assert status not in ("session_ended", "lost", "unobserved")
    bare = bare_result(subject, status, ending.error)
    ask = next(iter(scene.asks.values())) if status == "needs_input" else None
    is_blocked = ask is not None and follower.stage == "queued"
    edited = tuple(dict.fromkeys(_inside(subject.workspace, path) for path in work.files))
    return replace(
        bare,
        status="completed" if status == "cancelled" and work.returned_plan else status,
        turn=follower.turn or follower.handle.foreign or "",
        row=follower.handle.row,
        message=work.message.text or bare.message,
        plan=work.plan,
        stop_reason=ending.stop_reason,
        tool_calls=work.tool_calls or bare.tool_calls,
        duration_ms=_milliseconds(work.started_at, ending.at) or bare.duration_ms,
        files=ending.checkpoint.files if ending.checkpoint else edited or bare.files,
        more_files=ending.checkpoint.more_files if ending.checkpoint else 0,
        checkpoint=ending.checkpoint.turn if ending.checkpoint else 0,
        usage=work.usage,
        auto_answered=tuple(map(_auto_answer, work.automatic.values())),
        notes=tuple(dict.fromkeys(work.notes)),
        ask=_pending(subject, ask) if ask else None,
        blocked_by=(scene.turn or scene.foreign or "") if is_blocked else "",
        handle=str(follower.handle) if status in ("running", "needs_input") else "",
        partial=follower.partial,
        message_cut=work.message.lost_start,
    )


def _pending(subject: Subject, ask: HeadAsk) -> PendingAsk:
    words = ("craze answer", subject.short, shlex.quote(ask.id) + subject.flags)
    answer = " ".join((*words, _CHOICES.get(ask.kind, ""))).rstrip()
    return PendingAsk(ask.id, ask.kind, row_text(ask.summary or ask.label), answer)


def _auto_answer(ask: Question | Plan) -> AutoAnswer:
    if isinstance(ask, Plan):
        choice = "accepted" if ask.accepted else "returned"
    else:
        choice = "; ".join(
            option.label
            for item in ask.questions
            for option in item.options
            if option.id in ((ask.answers or {}).get(item.id) or ())
        )
    return AutoAnswer(kind_of(ask), row_text(summary_of(ask)), row_text(choice))


def _inside(workspace: str, path: str) -> str:
    whole = PurePosixPath(path)
    return str(whole.relative_to(workspace)) if whole.is_relative_to(workspace) else path


def _milliseconds(start: Time, end: Time) -> int:
    try:
        return max(0, round((parse_time(end) - parse_time(start)) * 1000))
    except ValueError:
        return 0
