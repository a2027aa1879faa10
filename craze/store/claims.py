"""The claim: a file lock that lets only one process at a time run a session."""

from contextlib import ExitStack
from typing import TypeAlias

from craze.errors import Failure
from craze.store.paths import cache_dir, cache_path
from craze.system.directories import UnusableDirectory
from craze.system.files import os_error_text
from craze.system.ids import is_session_id
from craze.system.locks import Lock, read_holder, try_lock

Claim: TypeAlias = Lock


class SessionHeld(Failure):
    """Another process has the claim.

    If it has not signed the lock yet, `pid` is None and `host_id` is empty.
    """

    def __init__(self, session_id: str, pid: int | None, host_id: str) -> None:
        super().__init__(f"that session is already running (pid {pid or '?'})")
        self.session_id, self.pid, self.host_id = session_id, pid, host_id


class Unclaimable(Failure):
    """The lock could not even be tried, so it is unknown whether the session is running."""


def is_signed_by(session_id: str, host_id: str) -> bool:
    """Whether that host was the last to take the claim, and has not released it."""
    return read_holder(cache_path("locks") / f"{session_id}.lock").holder == host_id


def claim_session(session_id: str, host_id: str) -> Claim:
    """Hold the session until `release()`, the end of a `with` block, or this process's death."""
    if not is_session_id(session_id):
        raise Unclaimable("cannot claim the session: its id is malformed")
    try:
        path = cache_dir("locks") / f"{session_id}.lock"
        claim = try_lock(path)
        if claim is None:
            raise SessionHeld(session_id, *read_holder(path))
        with ExitStack() as unless_signed:
            unless_signed.enter_context(claim).sign(host_id)
            unless_signed.pop_all()
        return claim
    except OSError as error:
        raise Unclaimable(f"cannot claim the session: {path}: {os_error_text(error)}") from None
    except UnusableDirectory as error:
        raise Unclaimable(f"cannot claim the session: {error}") from None
