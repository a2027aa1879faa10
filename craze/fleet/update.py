"""Changes a session's title, labels, star, parent and permissions, whether it runs or not."""

from contextlib import suppress
from dataclasses import replace

import trio

from craze.agents.permission_levels import known_obstacle
from craze.agents.providers import find_provider
from craze.client.find import running_sessions
from craze.client.reopen import join_or_load
from craze.client.waiting import WaitingSession, find_waiting
from craze.errors import Failure
from craze.fleet.deletion import stopped_and_claimed
from craze.fleet.host_calls import ask_host
from craze.fleet.sessions import KnownSession, read_fleet
from craze.session.authority import authorize
from craze.store.callers import current_rights, is_descendant, own_session_id
from craze.store.claims import claim_session
from craze.store.config import load_config
from craze.store.copies import copy_of, require_copy, save_copy
from craze.store.deferred import DeferredStore
from craze.store.index import ensure_craze_id, retitle_session, session_rows, set_launch
from craze.store.index_selection import row_to_load
from craze.store.metadata_rules import SessionMetadata, relabelled
from craze.store.paths import cache_dir
from craze.store.session_metadata import change_metadata
from craze.store.session_rights import FOLDER, read_record
from craze.system.ids import host_id
from craze.system.locks import take_lock
from protocol.control.commands import SetPermissions, SetTitle
from protocol.control.launch import LaunchSpec, Permissions
from protocol.control.queries import ListSessions
from protocol.control.rights import Level, Rights, held_to, mode_limit
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_RESTART_SECONDS = 180


@frozen(kw_only=True)
class SessionChanges:
    """What to change of a session. A field that is None is left as it is."""

    add_labels: tuple[str, ...] = ()
    remove_labels: tuple[str, ...] = ()
    starred: bool | None = None
    parent: str | None = None
    title: str | None = None
    permissions: Permissions | None = None

    def onto(self, was: SessionMetadata) -> SessionMetadata:
        return replace(
            was,
            labels=relabelled(was.labels, self.add_labels, self.remove_labels),
            starred=was.starred if self.starred is None else self.starred,
            parent=was.parent if self.parent is None else self.parent,
        )


async def update_session(session: KnownSession, changes: SessionChanges) -> None:
    """Apply the changes. Raises `Failure` or `Refusal`."""
    if session.is_deleted:
        raise Failure(f"session {session.short} is deleted: craze restore brings it back")
    if changes.title and not (session.host or session.rows):
        raise Failure(f"session {session.short} is not in the index, so it cannot have a title")
    if changes.parent is not None:
        _check_move(session.id, changes.parent)
    waiting, before = find_waiting(session.id), current_rights(session.id)
    if waiting and (changes.title or changes.permissions):
        _change_start(waiting, changes)
    elif changes.permissions:
        await _set_permissions(session, changes.permissions)
    change_metadata(session.id, changes.onto)
    if changes.title and not waiting:
        await _retitle(session, changes.title)
    is_tightened = changes.permissions and not before.within(current_rights(session.id))
    if is_tightened and (troubles := await tighten_descendants(session.id)):
        raise Failure(f"its permissions were changed, but {'; '.join(troubles)}")


async def tighten_session(session_id: str, level: Level) -> None:
    """Hold a session of this machine, and its descendants, to `level`. Raises `ExpectedError`."""
    if not current_rights(session_id).within(limit := Rights(level=level)):
        changes = SessionChanges(permissions=held_to(LaunchSpec(), limit).permissions)
        await update_session(read_fleet().find(session_id), changes)


async def tighten_descendants(session_id: str) -> list[str]:
    """Hold a session's descendants to its permissions, and say which could not be.

    One of those that runs is stopped. The session's host does this too, hence the lock.
    """
    with await take_lock(cache_dir(FOLDER) / "tighten.lock"):
        limit, troubles = Rights(level=current_rights(session_id).level), []
        permissions = held_to(LaunchSpec(), limit).permissions
        for child in (await trio.to_thread.run_sync(read_fleet)).descendants_of(session_id):
            # Only its own machine knows what a session there may do now.
            is_held = not child.copy and current_rights(child.id).within(limit)
            if is_held or not _can_work(child):
                continue
            try:
                if child.copy:
                    from craze.client.machines.transfer import tighten_there  # It loads git.

                    await tighten_there(child.id, limit.level)
                elif waiting := find_waiting(child.id):
                    _change_start(waiting, SessionChanges(permissions=permissions))
                else:
                    await _set_permissions(child, permissions)
            except ExpectedError as error:
                troubles.append(
                    f"session {child.short} {await _stop(child)}, since it cannot be held to "
                    f"{permissions}: {error}"
                )
        return troubles


def _can_work(session: KnownSession) -> bool:
    """Whether it runs or may run again, as a `craze prompt` that has ended never does."""
    is_saved = session.rows or session.copy or find_waiting(session.id)
    return not session.is_deleted and bool(is_saved or read_record(session.id))


async def _stop(session: KnownSession) -> str:
    """Stop a session if that can be done, and return the words for how it went."""
    if session.host or session.copy:
        with suppress(ExpectedError), await stopped_and_claimed(session):
            pass
    is_elsewhere = (copy := copy_of(session.id)) and not copy.is_gone
    goes_on = is_elsewhere or read_record(session.id) or find_waiting(session.id)
    return "goes on as it was" if goes_on else "is stopped"


def _change_start(waiting: WaitingSession, changes: SessionChanges) -> None:
    start, record = (
        replace(waiting.start, title=changes.title or waiting.start.title),
        waiting.record,
    )
    if permissions := changes.permissions:
        authorize(SetPermissions(permissions), own_session_id(), waiting.id)
        start = replace(start, spec=start.spec.with_permissions(permissions))
    # A job may queue for hours. Its start looks at the record again before it saves the copy.
    is_queued = record.job_pending and not (changes.title or copy_of(waiting.id))
    is_starting = record.begun_at and record.is_pending and not is_queued
    if is_starting or not DeferredStore().swap(record, replace(record, action=start)):
        raise Failure("the session is just starting; try again")


def _check_move(session_id: str, parent: str) -> None:
    """Refuse a change of parent that would give the calling session new descendants, or lose one.

    A session has rights over its descendants, so it must not choose who they are.
    """
    if (caller := own_session_id()) and not (
        is_descendant(session_id, caller) and (parent == caller or is_descendant(parent, caller))
    ):
        raise Failure("a session can change parents only among its own descendants")


async def _set_permissions(session: KnownSession, permissions: Permissions) -> None:
    """Set the permissions through the session's host, or where they are saved if it has none."""
    host = session.host
    if session.copy and session.copy.job and session.copy.is_gone:
        authorize(SetPermissions(permissions), own_session_id(), session.id)
        copy = require_copy(session.id)
        save_copy(replace(copy, launch=copy.launch.with_permissions(permissions)))
        return
    if session.rows:
        row = ensure_craze_id(session.rows[0])

        async def save() -> None:
            with claim_session(row.craze_id, host_id()):
                _save_permissions(row.craze_id, permissions)

        host = await join_or_load(row, save)
    elif host is None:
        raise Failure(f"session {session.short} is not in the index, so it cannot be loaded")
    if host is None:
        return
    rows = (await ask_host(host, ListSessions())).sessions
    if not all(row.capabilities.permissions for row in rows):
        raise Failure(f"session {session.short} runs in an older craze: stop it, and try again")
    await ask_host(host, SetPermissions(permissions), _RESTART_SECONDS)


def _save_permissions(session_id: str, permissions: Permissions) -> None:
    authorize(SetPermissions(permissions), own_session_id(), session_id)
    saved = row_to_load(session_rows(session_id), session_id).saved_launch
    wanted = replace(saved.with_permissions(permissions), mode=mode_limit(saved.mode))
    provider = find_provider(saved.provider, load_config())
    if provider and (obstacle := known_obstacle(provider, wanted)):
        raise Failure(obstacle)
    set_launch(session_id, wanted)


async def _retitle(session: KnownSession, title: str) -> None:
    """Set the title in the index first, where a host that starts meanwhile will read it."""
    is_saved = retitle_session(session.id, title)
    for host in running_sessions():
        if host.craze_session_id == session.id and not (host.stopping and is_saved):
            await ask_host(host, SetTitle(title))
