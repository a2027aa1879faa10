"""`craze events`: print what happens to this machine's sessions, as it happens.

The sub-commands keep the rules that forward a child session's events to its parent.
"""

import time
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

from cyclopts import App, Parameter

from craze.cli.output.json_lines import json_line
from craze.cli.signals import cancel_on_signal
from craze.cli.stderr import say
from craze.errors import Failure
from craze.fleet.events.stream import open_events
from craze.fleet.sessions import Fleet, KnownSession, read_fleet
from craze.store.callers import own_session_id
from craze.store.ci_records import checked_events, followed_sessions, read_rule, set_rule
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import counted
from protocol.times import Time

events = App(name="events", version_flags=())


_say = partial(say, prefix="craze events")
_Child = Annotated[str, Parameter(help="The child session's id.")]
_Events = Annotated[tuple[str, ...], Parameter(help="Classes of events: ci.", metavar="CLASS")]


@events.default
async def print_events(
    *, json: Annotated[bool, Parameter(help="Print each event as a line of JSON.")] = False
) -> None:
    async with cancel_on_signal(), open_events(_say) as stream:
        _say(f"watching {counted(stream.sessions, 'running session')}")
        async for printable in stream.events:
            plain = f"{time.strftime('%H:%M:%S')} {row_text(printable.line, 300)}\n"
            await write_stdout(json_line(printable.event) if json else plain)


@dataclass(frozen=True, kw_only=True)
class ListedRule:
    SNAKE_CASE: ClassVar[bool] = True
    child_session_id: str
    child_session: str
    parent_session_id: str
    parent_session: str
    events: tuple[str, ...]
    created_at: Time
    updated_at: Time


@dataclass(frozen=True)
class ListedRules:
    rules: tuple[ListedRule, ...]


@events.command(sort_key=1, help="Forward a child session's events to its parent.")
def follow(child: _Child, /, *, events: _Events = ("ci",)) -> None:
    classes, fleet = checked_events(events), read_fleet()
    session = _own_child(fleet, child)
    if not (parent := _parent(fleet, session)):
        raise Failure(f"session {session.short} has no parent to tell")
    set_rule(session.id, classes)
    print(f"Following {_described(classes, session.id, parent)}")


@events.command(sort_key=2, help="Stop forwarding them.")
def unfollow(child: _Child, /, *, events: _Events = ()) -> None:
    classes, session = checked_events(events), _own_child(read_fleet(), child)
    had = rule.events if (rule := read_rule(session.id)) else ()
    gone = tuple(each for each in had if each in classes or not classes)
    set_rule(session.id, tuple(each for each in had if each not in gone))
    print(f"Unfollowed {_described(gone, session.id, session.metadata.parent)}")


@events.command(sort_key=3, help="List what is forwarded.")
def following(*, json: Annotated[bool, Parameter(help="Print the rules as JSON.")] = False) -> None:
    fleet, rules = read_fleet(), []
    for child in followed_sessions():
        parent = _parent(fleet, fleet.sessions[child]) if child in fleet.sessions else ""
        if parent and (rule := read_rule(child)):
            listed = ListedRule(
                child_session_id=child,
                child_session=short_id(child),
                parent_session_id=parent,
                parent_session=short_id(parent),
                events=rule.events,
                created_at=rule.created_at,
                updated_at=rule.updated_at,
            )
            rules.append(listed)
    lines = [
        _described(each.events, each.child_session_id, each.parent_session_id) for each in rules
    ]
    print(json_line(ListedRules(tuple(rules))).strip() if json else "\n".join(lines) or "no rules")


def _own_child(fleet: Fleet, wanted: str) -> KnownSession:
    """Find a session. When this runs inside a session, it must be that session's child."""
    session = fleet.find(wanted)
    if own_session_id() not in ("", session.metadata.parent):
        raise Failure(f"only its parent, or you, can follow session {session.short}")
    return session


def _parent(fleet: Fleet, session: KnownSession) -> str:
    """Return the id of the session's parent, or "" if it has none or either is deleted."""
    parent = fleet.sessions.get(session.metadata.parent)
    return parent.id if parent and not (parent.is_deleted or session.is_deleted) else ""


def _described(events: tuple[str, ...], child: str, parent: str) -> str:
    return f"{','.join(events) or 'none'} from {short_id(child)} -> {short_id(parent) or 'nobody'}"
