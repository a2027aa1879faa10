"""The last known state of each session's pull request, and which parents follow a child's CI.

Every function here raises `Failure` for a file that it cannot use.
"""

import math
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

from craze.errors import Failure, UsageError
from craze.store.paths import craze_dir, display_path, pulls_dir
from craze.store.private_records import read_private, write_private
from craze.system.directories import make_directories
from craze.system.files import os_errors_as
from craze.system.ids import is_session_id
from craze.system.locks import Lock, try_lock
from protocol.codec import leftovers, member
from protocol.frozen import frozen
from protocol.times import Time, format_time

VERSION = 1
EVENT_CLASSES = ("ci",)
CiState: TypeAlias = Literal["unknown", "pending", "failing", "passing"]


@frozen(kw_only=True)
class PullState:
    number: int
    url: str
    state: str
    """`draft`, `open`, `merged` or `closed`."""
    branch: str
    head: str
    ci: CiState
    failing: tuple[str, ...] = ()
    pending: int = 0
    passed: int = 0
    total: int = 0

    @property
    def is_open(self) -> bool:
        return self.state in ("draft", "open")


@frozen
class PullSource:
    """The repository that a pull request is in."""

    forge: str
    url: str
    repository: str


@frozen(kw_only=True)
class CiRecord:
    """What the CI watch last saw of a session. Only the holder of `lock_ci` writes it."""

    version: int = member(VERSION, always=True)
    pull: PullState
    told: tuple[str, ...] = ()
    """The keys of the latest messages that were sent, so that none is sent twice."""
    sending: str = ""
    """The last of `told`, until its message is known to be stored."""
    source: PullSource | None = None
    adopted: bool = False
    """`craze pr` made it the session's own, so it is followed by its number, not by its branch."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def cell(self) -> str:
        """The pull request in a few words, for a table: `#12 open, failing`."""
        pull = self.pull
        has_ci = pull.is_open and pull.ci != "unknown"
        return f"#{pull.number} {pull.state}" + (f", {pull.ci}" if has_ci else "")


@frozen(kw_only=True)
class FollowRule:
    """Says that a session's parent gets its CI events.

    It does not name the parent, so it still applies if the session gets a new one.
    """

    version: int = member(VERSION, always=True)
    events: tuple[str, ...]
    created_at: Time
    updated_at: Time
    unknown: Mapping[str, object] = leftovers()


def read_ci(session_id: str) -> CiRecord | None:
    if not is_session_id(session_id):
        return None
    return read_private(CiRecord, _path("pulls", session_id), VERSION)


def save_ci(session_id: str, record: CiRecord) -> None:
    write_private(_path("pulls", session_id), record)


def lock_ci(session_id: str) -> Lock | None:
    """Take the lock of a session's `CiRecord`, or return None if another process has it."""
    path = _path("pulls", session_id).with_suffix(".lock")
    make_directories(path.parent)
    with os_errors_as(f"cannot lock {display_path(path)}"):
        if lock := try_lock(path):
            os.utime(path)
        return lock


def seconds_since_poll(session_id: str) -> float:
    """How long ago any process took `lock_ci`."""
    try:
        return abs(time.time() - _path("pulls", session_id).with_suffix(".lock").stat().st_mtime)
    except OSError:
        return math.inf


def sessions_with_pulls() -> list[str]:
    return sorted(path.stem for path in pulls_dir().glob("*.json"))


def read_rule(child: str) -> FollowRule | None:
    return read_private(FollowRule, _path("rules", child), VERSION)


def checked_events(given: Iterable[str]) -> tuple[str, ...]:
    """Parse event classes, each value being one or several with commas. Raises `UsageError`."""
    names = [name.strip().lower() for value in given for name in value.split(",")]
    if any(name not in EVENT_CLASSES for name in names):
        raise UsageError("the only class of events is ci")
    return (*dict.fromkeys(names),)


def set_rule(child: str, events: tuple[str, ...]) -> None:
    """Save which events the child's parent follows. With no events, the rule is removed."""
    if not events:
        drop_rule(child)
        return
    now = format_time(time.time())
    rule = read_rule(child) or FollowRule(events=events, created_at=now, updated_at=now)
    write_private(_path("rules", child), replace(rule, events=events, updated_at=now))


def drop_rule(child: str) -> None:
    _path("rules", child).unlink(missing_ok=True)


def followed_sessions() -> list[str]:
    return sorted(path.stem for path in (craze_dir() / "ci" / "rules").glob("*.json"))


def forget_ci(session_id: str) -> None:
    drop_rule(session_id)
    for suffix in (".json", ".lock"):
        _path("pulls", session_id).with_suffix(suffix).unlink(missing_ok=True)


def pull_path(session_id: str) -> Path:
    return _path("pulls", session_id)


def _path(folder: str, session_id: str) -> Path:
    if not is_session_id(session_id):
        raise Failure("that is no session id")
    return craze_dir() / "ci" / folder / f"{session_id}.json"
