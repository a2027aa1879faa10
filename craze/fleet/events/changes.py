"""The types of the fleet's events, and the status changes between two rosters. No I/O."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar, Literal, TypeAlias

from craze.client.follow.text import result_line
from craze.client.roster.row_status import list_state, until_text
from craze.store.message_rules import CRAZE, InboxMessage, described_sender
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from craze.workspace.collisions import Collision
from protocol.codec import member
from protocol.control.hub import RosterRow
from protocol.control.results import ResultSummary
from protocol.control.session_info import Hold, LastTurn
from protocol.frozen import frozen
from protocol.times import Time


@frozen
class PrintableEvent:
    event: object
    """The value that `--json` prints."""
    line: str
    """The same event in words. It may hold an agent's text, with control codes."""


@frozen(kw_only=True)
class StatusChange:
    TAG: ClassVar = ("type", "status_change")
    SNAKE_CASE: ClassVar[bool] = True
    at: Time
    session_id: str
    session: str
    status_kind: Literal["session", "agent"]
    from_: str = member("", name="from", always=True)
    to: str
    ask: str = ""
    until: Time = ""


@frozen(kw_only=True)
class Published:
    TAG: ClassVar = ("type", "message")
    SNAKE_CASE: ClassVar[bool] = True
    at: Time
    topic: str
    message_id: str
    seq: int
    sender_id: str
    sender: str
    body: str
    system: bool = False


@frozen(kw_only=True)
class Collided:
    TAG: ClassVar = ("type", "collision")
    SNAKE_CASE: ClassVar[bool] = True
    at: Time
    session_ids: tuple[str, ...]
    files: tuple[str, ...]
    merge: str
    conflicts: tuple[str, ...]


@frozen(kw_only=True)
class ResultStored:
    TAG: ClassVar = ("type", "result")
    SNAKE_CASE: ClassVar[bool] = True
    at: Time
    session_id: str
    session: str
    result: ResultSummary


@frozen
class SessionStatus:
    title: str = ""
    state: str = "starting"
    last_turn: LastTurn | None = None
    ask: str = ""
    last_result: ResultSummary | None = None
    hold: Hold | None = None
    has_host: bool = True


Statuses: TypeAlias = Mapping[str, SessionStatus]


def statuses_of(rows: Iterable[RosterRow], before: Statuses) -> dict[str, SessionStatus]:
    """Read each session's status from its row.

    A row with no data yet, as after the hub's restart, keeps the status that it had `before`.
    """
    statuses = {}
    for row in (row for row in rows if row.session_id):
        known, session = before.get(row.session_id, SessionStatus()), row.session
        state = list_state(row).replace("needs you", "needs_input")
        if session is not None and session.activity != "closing":
            ask = session.head_ask.id if session.head_ask and state == "needs_input" else ""
            known = SessionStatus(
                session.title,
                state,
                session.last_turn or known.last_turn,
                ask,
                session.last_result,
                session.hold,
            )
        elif state == "unreachable":
            known = replace(known, state=state, ask="")
        statuses[row.session_id] = replace(known, has_host=bool(row.host.pid))
    return statuses


def status_changes(
    before: Statuses,
    after: Statuses,
    at: Time,
    hold_of: Callable[[str], Hold | None] = lambda _: None,
) -> Iterator[PrintableEvent]:
    """`hold_of` gives the hold of a session whose host has gone."""
    for session_id in {**before, **after}:
        old, new = before.get(session_id), after.get(session_id)
        title = (new or before[session_id]).title
        hold = new.hold if new else hold_of(session_id)
        for kind, from_, to in _steps(old, new, hold):
            until = hold.until if hold and to == hold.state else ""
            ask = new.ask if new and to == "needs_input" else ""
            event = StatusChange(
                at=at,
                session_id=session_id,
                session=title,
                status_kind=kind,
                from_=from_,
                to=to,
                ask=ask,
                until=until,
            )
            step = f"{from_} → {to}" if kind == "agent" else to
            note = until_text(hold) if until else ask
            yield PrintableEvent(
                event, f"{short_id(session_id)} {step}{note and f' ({note})'}  {title}"
            )


def _steps(
    old: SessionStatus | None, new: SessionStatus | None, hold: Hold | None
) -> Iterator[tuple[Literal["session", "agent"], str, str]]:
    """Give the kind, the old state and the new state of each change between two statuses."""
    if new is None:
        if old and hold and hold.state != old.state:
            yield "agent", old.state, hold.state
        yield "session", "running", "stopped"
        return
    old = old or SessionStatus(has_host=False)
    if new.has_host and not old.has_host:
        yield "session", "stopped", "running"
    state = old.state
    is_new_turn = new.last_turn != old.last_turn
    if is_new_turn and state not in ("working", "needs_input") and new.state != "working":
        yield "agent", state, "working"  # The whole turn fell between two rosters.
        state = "working"
    is_put_off = hold and old.hold and hold.until != old.hold.until
    if state != new.state or is_put_off or (new.ask and new.ask != old.ask):
        yield "agent", state, new.state


def turn_ended(session_id: str, title: str, result: ResultSummary) -> PrintableEvent:
    event = ResultStored(at=result.ended_at, session_id=session_id, session=title, result=result)
    return PrintableEvent(event, f"{short_id(session_id)} {result_line(result)}  {title}")


def published(message: InboxMessage) -> PrintableEvent:
    event = Published(
        at=message.created_at,
        topic=message.stream,
        message_id=message.id,
        seq=message.seq,
        sender_id=message.sender_id,
        sender=message.sender_name,
        body=message.body,
        system=message.sender_id == CRAZE.id,
    )
    return PrintableEvent(
        event, f"#{message.stream} {described_sender(message)}: {row_text(message.body)}"
    )


def collided(collision: Collision, at: Time) -> PrintableEvent:
    event = Collided(
        at=at,
        session_ids=collision.sessions,
        files=collision.files,
        merge=collision.merge,
        conflicts=collision.conflicts,
    )
    first = collision.sessions[0]
    return PrintableEvent(event, f"{short_id(first)} collides on {collision.described(first)}")
