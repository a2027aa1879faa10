"""The limits on a session that another session starts or loads: its rights, and family size."""

from collections.abc import Awaitable, Callable

from actors import Started
from craze.agents.permission_levels import known_obstacle
from craze.agents.provider import Provider
from craze.host.index_row import RequestRefused
from craze.store.callers import current_rights, describe_limits, is_descendant
from craze.store.index_rules import IndexRow
from craze.store.metadata_rules import ancestors, descendants
from craze.store.session_rights import RightsFile, running_records
from craze.system.ids import short_id
from protocol.control.events import Notice, NoticeEvent
from protocol.control.inheritance import child_spec
from protocol.control.launch import LaunchSpec
from protocol.control.rights import Rights, rights_of

MAX_DEPTH = 8
"""How many generations may descend from a session that a person started."""
MAX_RUNNING = 100
"""How many descendants of one such session may run at a time."""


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


async def pass_limits_down(
    started: Started[None], rights: RightsFile, notify: Callable[[Notice], Awaitable[object]]
) -> None:
    """Tighten the session's descendants whenever its own permissions are tightened."""
    level = rights.level.value
    started(None)
    while True:
        before, level = level, await rights.level.wait_past(level)
        if not Rights(level=before).within(Rights(level=level)):
            for trouble in await _tighten_descendants(rights.record.session_id):
                await notify(Notice(trouble, "permissions"))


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
