"""`landings/ID.json`: the record that a session's work has landed."""

from collections.abc import Mapping
from pathlib import Path

from craze.store.paths import cache_dir, craze_dir
from craze.store.private_records import read_private, write_private
from craze.system.ids import is_session_id
from protocol.codec import leftovers, member
from protocol.frozen import frozen
from protocol.times import Time

VERSION = 1


@frozen(kw_only=True)
class Landing:
    """The latest landing of one session. Only the holder of the landing lock writes it."""

    version: int = member(VERSION, always=True)
    target: str
    commit: str
    """The commit that the target was moved to."""
    added: int = 0
    removed: int = 0
    at: Time
    unknown: Mapping[str, object] = leftovers()


def landing_of(session_id: str) -> Landing | None:
    """Raises `Failure` for a record that cannot be read."""
    if not is_session_id(session_id):
        return None
    return read_private(Landing, landing_path(session_id), VERSION)


def save_landing(session_id: str, landing: Landing) -> None:
    write_private(landing_path(session_id), landing)


def intended_landing(session_id: str) -> Landing | None:
    """The landing that was about to move its target. Only git knows whether it did."""
    return read_private(Landing, _intent_path(session_id), VERSION)


def save_intended_landing(session_id: str, landing: Landing) -> None:
    write_private(_intent_path(session_id), landing)


def confirm_landing(session_id: str, landing: Landing) -> None:
    """Record that the intended landing has moved its target."""
    save_landing(session_id, landing)
    _intent_path(session_id).unlink(missing_ok=True)


def forget_landing(session_id: str) -> None:
    for path in (landing_path(session_id), _intent_path(session_id)):
        path.unlink(missing_ok=True)


def _intent_path(session_id: str) -> Path:
    return landing_path(session_id).with_suffix(".intent")


def work_lock_path(name: str) -> Path:
    """The lock for craze's own work on a repository, or on one session's worktree."""
    return cache_dir("landings") / f"{name}.lock"


def landing_path(session_id: str) -> Path:
    return craze_dir() / "landings" / f"{session_id}.json"
