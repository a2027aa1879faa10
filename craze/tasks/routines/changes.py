"""Adding, pausing, resuming and removing routines, and who may.

An active routine has one deferred record, for its next time. That record is saved before the
routine is, and under the same lock. So a kill leaves at worst a record with no active routine,
which the hub drops.
"""

import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from craze.agents.known_keys import known_keys
from craze.agents.providers import refuse_launch, resolve_provider
from craze.client.hub_finder import reach_hub
from craze.errors import Failure, UsageError
from craze.store.callers import current_rights, own_session_id, require_no_limit, require_person
from craze.store.config import load_config
from craze.store.deferred import Condition, Deferred, DeferredStore, OpenRoutinePull, RunRoutine
from craze.store.metadata_rules import checked_labels
from craze.store.paths import display_path
from craze.store.routines import (
    Routine,
    find_routine,
    no_such_routine,
    read_routine,
    routine_path,
    routines_dir,
    save_routine,
)
from craze.system.locks import Lock, take_lock
from craze.system.redaction import Redactor
from craze.system.units import instant
from craze.tasks.routines.schedule import next_time, time_zone
from craze.workspace.git import Git
from craze.workspace.repository import real_path, require_repository
from craze.workspace.worktrees.record import source_checkout, worktree_around
from craze.workspace.worktrees.target import starting_branch
from protocol.control.launch import LaunchSpec
from protocol.control.rights import held_to
from protocol.times import format_time

_LOCK_SECONDS = 30


async def lock_routines() -> Lock:
    """Take the lock for reading a routine in order to change it."""
    return await take_lock(routines_dir() / ".lock", within=_LOCK_SECONDS)


def next_due(routine: Routine) -> float:
    """The routine's next time. It is in the past if that time was missed."""
    return next_time(routine.cron, time_zone(routine.zone), instant(routine.settled_until))


def settled(routine: Routine, now: float) -> Routine:
    """The routine with no time due up to `now`."""
    return replace(routine, settled_until=format_time(max(now, instant(routine.settled_until))))


def next_record(routine: Routine) -> Deferred:
    return Deferred(
        id=record_id(routine.name),
        created_at=routine.settled_until,
        when=Condition(not_before=format_time(next_due(routine)), spacing_group="routines"),
        action=RunRoutine(routine.name),
    )


def record_id(name: str) -> str:
    return f"routine-{name}"


async def add_routine(wanted: Routine) -> Routine:
    """Check and save a routine. A session's is only proposed, and keeps that session's limits."""
    routine_path(wanted.name)
    next_due(wanted := settled(wanted, time.time()))
    if wanted.check or wanted.precheck or wanted.opens_pull:
        require_no_limit("give a routine --check, --precheck or --pr")
    caller = own_session_id()
    directory, base = await _starting_point(wanted.directory, wanted.spec.base)
    spec = held_to(_with_provider(wanted.spec), current_rights(caller))
    labels = checked_labels((*spec.labels, record_id(wanted.name)))
    routine = replace(
        _without_keys(wanted),
        state="proposed" if caller else "active",
        proposed_by=caller,
        directory=directory,
        spec=replace(spec, parent="", labels=labels, base=base, unattended=True),
    )
    with await lock_routines():
        if find_routine(routine.name):
            raise Failure(f"there is a routine {routine.name} already; craze routine rm removes it")
        _save(routine)
    if routine.state == "active":
        await reach_hub(start=True)
    return routine


async def resume_routine(name: str) -> Routine:
    """Activate a routine. The times that passed while it was paused or proposed are not run."""
    require_person("activate a routine")
    with await lock_routines():
        if (routine := read_routine(name)).state != "active":
            routine = settled(replace(routine, state="active"), time.time())
        _save(routine)
    await reach_hub(start=True)
    return routine


async def pause_routine(name: str) -> Routine:
    require_person("pause a routine")
    with await lock_routines():
        if (routine := read_routine(name)).state == "active":
            save_routine(routine := replace(routine, state="paused"))
        DeferredStore().remove(record_id(name))
    return routine


async def remove_routine(name: str) -> None:
    """Remove a routine, even a damaged one. Its sessions stay. A session may withdraw its own."""
    path, store = routine_path(name), DeferredStore()
    with await lock_routines():
        if not _is_callers_proposal(name):
            require_person("remove a routine")
        try:
            path.unlink()
        except FileNotFoundError:
            raise no_such_routine(name) from None
        for record in store.listing().records:
            if record.action in (RunRoutine(name), OpenRoutinePull(name)):
                store.remove(record.id)


def _is_callers_proposal(name: str) -> bool:
    with suppress(Failure):
        routine = read_routine(name)
        return (routine.state, routine.proposed_by) == ("proposed", own_session_id())
    return False


def _save(routine: Routine) -> None:
    if routine.state == "active":
        DeferredStore().save(next_record(routine))
    save_routine(routine)


def _with_provider(spec: LaunchSpec) -> LaunchSpec:
    """Name the provider now, since the default changes with the last one that a person used."""
    config = load_config()
    if not (name := spec.provider or config.provider):
        raise UsageError(config.broken or "no default provider yet; pass --provider")
    provider = resolve_provider(name, config, {}).provider
    refuse_launch(provider, spec := replace(spec, provider=provider.id), environ={})
    return spec


async def _starting_point(directory: str, base: str) -> tuple[str, str]:
    """The folder and the branch that each run starts from.

    The branch is named now, so that what is checked out on some later night does not matter. A
    session's worktree will not last, so its place is taken by the checkout that it came from.
    """
    if worktree := worktree_around(directory):
        inside = real_path(directory).relative_to(worktree.path)
        directory, base = str(source_checkout(worktree) / inside), base or worktree.target
    source = require_repository(directory, "a routine")
    await Git(source.root).base_commit(base)
    if not (base := base or await starting_branch(source, "", is_fork=False)):
        raise Failure(f"{display_path(directory)} is on no branch; name one with --base")
    return directory, base


def _without_keys(routine: Routine) -> Routine:
    """Redact the prompt. A command is refused instead, since it would no longer work."""
    redactor = Redactor(partial(known_keys, load_config(), os.environ))
    commands = (routine.precheck, routine.check.command if routine.check else "")
    if any(map(redactor.finds, commands)):
        raise UsageError("a routine stores no key: have its command read a variable or a file")
    return replace(routine, prompt=redactor.text(routine.prompt))
