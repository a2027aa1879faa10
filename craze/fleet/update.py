"""Changes a session's title, labels, star, parent and permissions, whether it runs or not."""

from contextlib import nullcontext, suppress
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
from craze.store.index import ensure_craze_id, retitle_session, saved_row, session_rows, set_launch
from craze.store.index_selection import row_to_load
from craze.store.metadata_rules import SessionMetadata, relabelled
from craze.store.paths import cache_dir
from craze.store.session_metadata import change_metadata
from craze.store.session_rights import FOLDER, read_record
from craze.system.ids import host_id
from craze.system.locks import Lock, take_lock
from protocol.control.commands import SetPermissions, SetTitle
from protocol.control.launch import LaunchSpec, Permissions
from protocol.control.queries import ListSessions
from protocol.control.rights import Level, Rights, held_to, mode_limit, rights_of
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_RESTART_SECONDS = 180
_POLL_SECONDS = 0.5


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
    # The session's host then waits its turn, so it is this caller who hears of any trouble.
    with await _tightening_lock() if changes.permissions else nullcontext():
        waiting, before = find_waiting(session.id), current_rights(session.id)
        if waiting and (changes.title or changes.permissions):
            _change_start(waiting, changes)
        elif changes.permissions:
            await _set_permissions(session, changes.permissions)
        change_metadata(session.id, changes.onto)
        if changes.title and not waiting:
            await _retitle(session, changes.title)
        is_tightened = changes.permissions and not before.within(current_rights(session.id))
        if is_tightened and (troubles := await _tighten_all(session.id)):
            raise Failure(f"its permissions were changed, but {'; '.join(troubles)}")


async def tighten_session(session_id: str, level: Level) -> None:
    """Hold a session of this machine, and its descendants, to `level`. Raises `ExpectedError`."""
    if not current_rights(session_id).within(limit := Rights(level=level)):
        changes = SessionChanges(permissions=held_to(LaunchSpec(), limit).permissions)
        await update_session(read_fleet().find(session_id), changes)


async def tighten_descendants(session_id: str) -> list[str]:
    """Hold a session's descendants to its permissions, and say which could not be.

    One of those that runs is stopped.
    """
    with await _tightening_lock():
        return await _tighten_all(session_id)


async def _tightening_lock() -> Lock:
    return await take_lock(cache_dir(FOLDER) / "tighten.lock")


async def _tighten_all(session_id: str) -> list[str]:
    """Look again until nothing is new: a descendant can start a child until it is tightened."""
    troubles: list[str] = []
    tried: set[tuple[str, Rights]] = set()
    while True:
        limit = Rights(level=current_rights(session_id).level)
        family = (await trio.to_thread.run_sync(read_fleet)).descendants_of(session_id)
        due = [c for c in family if (c.id, limit) not in tried and _may_exceed(c, limit)]
        if not due:
            return troubles
        for child in due:
            tried.add((child.id, limit))
            if trouble := await _tighten(child, limit):
                troubles.append(trouble)


def _may_exceed(session: KnownSession, limit: Rights) -> bool:
    """Whether it may work beyond `limit`, now or once it is loaded again."""
    # Only its own machine knows what a session there may do now.
    if session.is_deleted or session.copy:
        return not session.is_deleted
    if session.rows and not rights_of(session.rows[0].saved_launch).within(limit):
        return True
    # A `craze prompt` that has ended has neither, and never runs again.
    can_work = session.rows or read_record(session.id)
    return bool(can_work) and not current_rights(session.id).within(limit)


async def _tighten(session: KnownSession, limit: Rights) -> str | None:
    """Hold one session to `limit`, or else stop it and return why."""
    if not session.copy and (rights := current_rights(session.id)).within(limit):
        limit = Rights(level=rights.level)  # It has a change under way, which is not saved yet.
    permissions = held_to(LaunchSpec(), limit).permissions
    try:
        if session.copy:
            from craze.client.machines.transfer import tighten_there  # It loads git.

            await tighten_there(session.id, limit.level)
        elif waiting := find_waiting(session.id):
            _change_start(waiting, SessionChanges(permissions=permissions))
        else:
            await _set_permissions(session, permissions)
    except ExpectedError as error:
        why = f"since it cannot be held to {permissions}: {error}"
        return f"session {session.short} {await _stop(session, limit)}, {why}"
    return None


async def _stop(session: KnownSession, limit: Rights) -> str:
    """Stop a session if that can be done, and return the words for how it went.

    It is saved within `limit`, or its next load would bring the old permissions back.
    """
    if not find_waiting(session.id):
        with suppress(ExpectedError), await stopped_and_claimed(session):
            if row := saved_row(session.id):
                set_launch(session.id, held_to(row.saved_launch, limit))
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
    with trio.move_on_after(_RESTART_SECONDS):  # A session takes no change until it has started.
        while True:
            (listed,) = (await ask_host(host, ListSessions())).sessions
            if not listed.capabilities.permissions:
                why = "runs in an older craze: stop it, and try again"
                raise Failure(f"session {session.short} {why}")
            if listed.activity not in ("starting", "replaying"):
                break
            await trio.sleep(_POLL_SECONDS)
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
    hosts = [host for host in running_sessions() if host.craze_session_id == session.id]
    if not (is_saved or hosts):
        raise Failure(f"session {session.short} has ended or was deleted, and was not renamed")
    for host in hosts:
        if not (host.stopping and is_saved):
            await ask_host(host, SetTitle(title))
