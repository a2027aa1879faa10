"""The limits on a session that another session starts or loads: its rights, and family size."""

import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from actors import Started
from craze.agents.permission_levels import known_obstacle
from craze.agents.provider import Provider
from craze.errors import Failure
from craze.host.index_row import RequestRefused
from craze.store.callers import current_rights, describe_limits, is_descendant, own_session_id
from craze.store.index_rules import IndexRow
from craze.store.metadata_rules import ancestors, descendants
from craze.store.paths import cache_path
from craze.store.session_rights import FOLDER, RightsFile, running_records
from craze.system.ids import short_id
from protocol.control.events import Notice, NoticeEvent
from protocol.control.inheritance import child_spec
from protocol.control.launch import LaunchSpec
from protocol.control.rights import Rights, rights_of
from protocol.control.spawn import HostRequest

MAX_DEPTH = 8
"""How many generations may descend from a session that a person started."""
MAX_RUNNING = 100
"""How many descendants of one such session may run at a time."""

log = logging.getLogger(__name__)


def as_child(
    spec: LaunchSpec, parent: str, provider: Provider
) -> tuple[LaunchSpec, tuple[NoticeEvent, ...]]:
    """`spec` within the parent's rights, and a notice if that tightened it. Raises `Failure`."""
    check_size(parent)
    limit = current_rights(parent)
    held = child_spec(spec, parent, limit)
    if not (limits := rights_of(spec).exceeded(limit)):
        return held, ()
    why = f"its parent {describe_limits(parent, limits)}"
    if obstacle := known_obstacle(provider, held):
        raise RequestRefused(f"{why}, and {obstacle}")
    return held, (NoticeEvent(Notice(f"{why}, and so is this one", "parent_limits")),)


def check_load(row: IndexRow, spec: LaunchSpec, caller: str) -> None:
    """Refuse a load that would give the calling session more rights than it has.

    A loaded session gets the caller's environment and flags, so it acts for the caller.
    """
    target, saved, wanted = short_id(row.craze_id), rights_of(row.saved_launch), rights_of(spec)
    limit = current_rights(caller)
    if limits := saved.exceeded(limit) or wanted.exceeded(limit):
        raise RequestRefused(
            f"{describe_limits(caller, limits)}, so it cannot load {target} with more"
        )
    if not wanted.within(saved) and not is_descendant(row.craze_id, caller):
        why = f"a session loosens only its descendants' limits, and session {target} is not one"
        raise RequestRefused(why)


def check_caller_again(request: HostRequest, session_id: str) -> None:
    """Raise `Failure` if the session that starts or loads this one has been tightened meanwhile.

    Call it once the session is listed with its rights: whoever tightens after that finds it.
    """
    if caller := own_session_id() or request.spec.parent:
        limit = Rights(level=current_rights(caller).level)
        if limits := current_rights(session_id).exceeded(limit):
            raise Failure(f"{describe_limits(caller, limits)} by now; try again")


class LimitWatcher:
    """Tightens the session's descendants whenever its own permissions are tightened.

    What a stop cuts short is done by `finish`. After a kill, a mark tells the next host to do it.
    """

    def __init__(self, rights: RightsFile) -> None:
        self._session_id, self._level = rights.record.session_id, rights.level
        self._seen = rights.level.value
        self._mark = cache_path(FOLDER) / f"{self._session_id}.tightening"
        self._is_due = os.path.lexists(self._mark)

    async def run(
        self, started: Started[None], notify: Callable[[Notice], Awaitable[object]]
    ) -> None:
        started(None)
        while True:
            for trouble in await self._pass_down_if_due():
                await notify(Notice(trouble, "permissions"))
            await self._level.wait_past(self._seen)

    async def finish(self) -> None:
        """Call this without the claim: an ancestor that is tightening may be waiting for it."""
        for trouble in await self._pass_down_if_due():
            log.warning("%s", trouble)

    async def _pass_down_if_due(self) -> list[str]:
        before, self._seen = self._seen, self._level.value
        self._is_due |= not Rights(level=before).within(Rights(level=self._seen))
        if not self._is_due:
            return []
        with suppress(OSError):
            self._mark.touch(0o600)
        troubles, self._is_due = await _tighten_descendants(self._session_id), False
        with suppress(OSError):
            self._mark.unlink()
        return troubles


async def _tighten_descendants(session_id: str) -> list[str]:
    try:
        from craze.fleet.update import tighten_descendants  # Most hosts never need SQLite.

        return await tighten_descendants(session_id)
    except ImportError:  # The new files do not fit those that this host has loaded.
        return ["craze was reinstalled, so any descendants may have kept their permissions"]


def check_size(parent: str) -> None:
    """Raises `Failure` if the family has no room for another child of `parent`."""
    from craze.store.session_metadata import read_all_metadata  # Most hosts never need SQLite.

    metadata = read_all_metadata()
    lineage = [parent, *ancestors(metadata, parent)]
    root = lineage[-1]
    if len(lineage) > MAX_DEPTH:
        raise RequestRefused(f"sessions can start sessions only {MAX_DEPTH} deep")
    family = set(descendants(metadata, root))
    if sum(record.session_id in family for record in running_records()) >= MAX_RUNNING:
        raise RequestRefused(
            f"session {short_id(root)} has {MAX_RUNNING} descendants running; stop some first"
        )
