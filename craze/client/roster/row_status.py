"""The state, age and position that a list of sessions gives a roster row. No I/O."""

import time
from typing import Literal, TypeAlias, get_args

from craze.store.registry import HostEntry
from craze.system.units import local_time
from protocol.control.hub import RosterRow
from protocol.control.session_info import Hold, status_of_row
from protocol.times import Time, parse_time

ListState: TypeAlias = Literal[
    "needs you",
    "interrupted",
    "blocked",
    "working",
    "starting",
    "limited",
    "waiting",
    "failed",
    "idle",
    "unreachable",
]
STATE_ORDER: tuple[ListState, ...] = get_args(ListState)


def list_state(row: RosterRow) -> ListState:
    if row.status == "unreachable":
        return "unreachable"
    if row.session is None:
        return "starting"
    status = status_of_row(row.session)
    return "starting" if (status, row.session.activity) == ("working", "starting") else status


def is_busy(state: str) -> bool:
    """Whether a session in this state has work that will go on without a new prompt."""
    return state in ("needs you", "working", "limited", "waiting")


def hold_text(hold: Hold) -> str:
    """A hold in words: when it ends, and why it began."""
    return ": ".join(filter(None, (until_text(hold), hold.reason)))


def until_text(hold: Hold | None) -> str:
    until = moment(hold.until) if hold else None
    return f"until {local_time(until, time.time())}" if until else ""


def since(row: RosterRow) -> float | None:
    """When the session entered its state."""
    if row.status == "unreachable":
        return None
    return moment(row.session.since if row.session else row.host.started_at)


def list_order(row: RosterRow) -> tuple[int, float, str]:
    """A sort key: the most urgent state first, and within it the latest to enter it."""
    return STATE_ORDER.index(list_state(row)), -(since(row) or 0), row.host_id


def moment(at: Time) -> float | None:
    """A time in seconds since the epoch, or None if it cannot be read."""
    try:
        seconds = parse_time(at)
    except ValueError:
        return None
    return seconds if seconds >= 0 else None  # The wire gives an unknown time as the year 1.


def as_entry(row: RosterRow) -> HostEntry:
    """Turn a row into an entry without a socket, so that `craze.client.find` can match it."""
    return HostEntry(
        host_id=row.host_id,
        pid=row.host.pid,
        started_at=row.host.started_at,
        socket="",
        craze_session_id=row.session_id,
        provider_session_id=row.session.provider_session_id if row.session else "",
        incarnation=row.session.incarnation if row.session else "",
        provider=row.host.provider,
        workspace=row.host.workspace,
        ready=row.host.ready,
    )
