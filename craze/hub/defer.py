"""A `session.create` that may have to wait: checking it, and storing it for the scheduler.

All that can be refused is refused now, while the caller is there to hear it. The session's rights
are settled now too, since whoever asked for it may be gone when it starts.
"""

import os
from collections.abc import Mapping
from dataclasses import replace

import trio

from craze.agents.known_keys import key_redactor
from craze.client.pools.sessions import pool_session, resume_record, resuming_row
from craze.client.waiting import WaitingSession, find_waiting
from craze.errors import Failure
from craze.fleet.sessions import read_fleet
from craze.hub.create_actor import hub_closing
from craze.hub.hosts import Hosts
from craze.hub.scheduler import DeferredWork, HeldInMemory
from craze.store.budget_rules import budget_name
from craze.store.callers import current_rights, describe_limits
from craze.store.ci_records import checked_events, set_rule
from craze.store.config import load_config, pool_named
from craze.store.deferred import Condition, Deferred, DeferredStore, StartSession, task_id
from craze.store.session_metadata import deletion_advice, forget_metadata, save_parent_and_labels
from craze.store.usage_ledger import allowances_of, open_account
from craze.system.ids import short_id, uuid7
from craze.system.terminal_text import clean_title, row_text
from craze.tasks.deferred.rules import due_records
from craze.tasks.pools.start import job_settings
from craze.workspace.git import Git
from craze.workspace.repository import Repository, find_repository, require_repository
from craze.workspace.worktrees.names import checked_name
from craze.workspace.worktrees.record import BRANCH_PREFIX, worktree_of
from protocol.control.environment import Environment
from protocol.control.errors import Refusal
from protocol.control.hub import Reopened
from protocol.control.inheritance import child_spec
from protocol.control.launch import LaunchSpec
from protocol.control.rights import Rights
from protocol.times import format_time

MOST_WAITING = 256
_POLL_SECONDS = 0.1


async def defer_start(
    work: DeferredWork, start: StartSession, wanted: tuple[str, ...], env: Mapping[str, str]
) -> str:
    """Store the session, and return its id. Raises `Failure`."""
    tasks = await trio.to_thread.run_sync(DeferredStore().tasks)
    starts = {
        each.session_id: each.action for each in tasks if isinstance(each.action, StartSession)
    }
    if sum(each.session_id in starts and not each.withdrawn for each in tasks) >= MOST_WAITING:
        raise Failure(f"{MOST_WAITING} sessions are waiting already; stop some first")
    after = await trio.to_thread.run_sync(_whole_ids, wanted)
    spec = await trio.to_thread.run_sync(_within_rights, start)
    source = find_repository(start.workspace)
    if spec.pool:
        _check_pool(spec, env)
    if spec.worktree is None and (spec.pool or start.land or _has_worktree(after, starts, source)):
        spec = replace(spec, worktree="")
    if spec.worktree is not None:
        spec = await _with_checked_worktree(spec, start.workspace, starts)
    # The prompt will begin with the others' messages, which make a poor title.
    title = start.title or (clean_title(row_text(start.prompt)) if after else "")
    start, session_id = replace(start, spec=spec, title=title), uuid7()
    redactor = key_redactor(load_config(), {**os.environ, **env})
    record = Deferred(
        id=task_id(session_id),
        session_id=session_id,
        created_at=format_time(work.now()),
        when=Condition(after=after, needs_slot=not spec.pool),
        action=replace(redactor.within(start), spec=spec, workspace=start.workspace),
    )
    work.in_memory[record.id] = HeldInMemory(env, start)
    await trio.to_thread.run_sync(_save, record, spec)
    return session_id


async def await_start_if_due(work: DeferredWork, session_id: str) -> WaitingSession | None:
    """The session if it has to wait, or None once it has started. Raises `ExpectedError`.

    One that waits for nothing fails as any other create does, and is then not kept.
    """
    while waiting := await trio.to_thread.run_sync(find_waiting, session_id):
        record = waiting.record
        if record.when.after or record.withdrawn:
            break
        if record.failures:
            await work.swap(record, None)
            await trio.to_thread.run_sync(forget_metadata, session_id)
            raise Failure(record.error)
        if work.is_stopped:  # The caller asks the next hub.
            raise hub_closing()
        if waiting.start.spec.pool:  # From its submission on, it waits for the engine.
            if record.job_pending:
                break
            await trio.sleep(_POLL_SECONDS)
            continue
        records = (await work.listing()).records
        is_due = record in due_records(records, await work.situation(records))
        if record in records and not (record.begun_at or is_due):
            break
        await trio.sleep(_POLL_SECONDS)
    return waiting


async def defer_resume(
    work: DeferredWork, hosts: Hosts, session_id: str, caller_env: Environment | None
) -> Reopened:
    """Have the scheduler give a session of a pool a host. Raises `Refusal`."""
    env = await hosts.environment(caller_env)
    try:
        if (copy := pool_session(session_id)) is None:
            raise Failure("that session runs on another machine, which has to load it")
        if advice := deletion_advice(session_id):
            raise Failure(advice)
        _check_pool(copy.launch, env)
        record, store = resume_record(copy), DeferredStore()
        if (earlier := store.find(record.id)) and earlier.is_pending:
            return Reopened(resuming_row(earlier), joined=False)
        assert isinstance(record.action, StartSession)
        work.in_memory[record.id] = HeldInMemory(env, record.action)
        await trio.to_thread.run_sync(store.save_unless_pending, record)
    except Failure as failure:
        raise Refusal("not_resumable", str(failure)) from None
    return Reopened(resuming_row(record), joined=False)


def _check_pool(spec: LaunchSpec, env: Mapping[str, str]) -> None:
    job_settings(pool_named(spec.pool, load_config()), env)
    if spec.carry_changes:
        raise Failure("a job starts from a commit, so uncommitted files cannot go to a pool")


def _whole_ids(wanted: tuple[str, ...]) -> tuple[str, ...]:
    fleet = read_fleet()
    sessions = [fleet.find(each) for each in wanted]
    for session in sessions:
        if session.is_deleted:
            raise Failure(f"session {session.short} is deleted")
    return tuple(dict.fromkeys(session.id for session in sessions))


def _within_rights(start: StartSession) -> LaunchSpec:
    spec, permissions = start.spec, load_config().permissions
    if permissions and not (spec.permission_mode or spec.profile):
        spec = spec.with_permissions(permissions)
    if not spec.parent:
        return spec
    limit = current_rights(spec.parent)
    if spec.pool and limit.flags:
        raise Failure(f"{describe_limits(spec.parent, limit.flags)}, so it cannot use a pool")
    if spec.pool and (budgets := allowances_of(spec.parent)):
        raise Failure(f"{budget_name(budgets[0].owner)} cannot cover a session in a pool")
    if start.land and limit.flags:
        raise Failure(f"{describe_limits(spec.parent, limit.flags)}, so it cannot land")
    if start.check and (limits := Rights(sandbox=True).exceeded(limit)):
        raise Failure(f"{describe_limits(spec.parent, limits)}, so it cannot run a check")
    return child_spec(spec, spec.parent, limit)


def _has_worktree(
    after: tuple[str, ...], starts: Mapping[str, StartSession], source: Repository | None
) -> bool:
    """Whether any of `after` has a worktree of the repository of `source`, or will get one."""
    for session_id in after if source else ():
        worktree, start = worktree_of(session_id), starts.get(session_id)
        is_planned = start and start.spec.worktree is not None
        where = start.workspace if start and is_planned else worktree and worktree.path
        theirs = find_repository(where) if where else None
        if theirs and source and theirs.common_dir == source.common_dir:
            return True
    return False


async def _with_checked_worktree(
    spec: LaunchSpec, workspace: str, starts: Mapping[str, StartSession]
) -> LaunchSpec:
    """Fix the base to the present branch, since the user may have left that by the morning."""
    source = require_repository(workspace, "a worktree")
    git = Git(source.root)
    commit = await git.base_commit(spec.base)
    if name := spec.worktree and checked_name(spec.worktree):
        if await git.commit_of(f"refs/heads/{BRANCH_PREFIX}{name}"):
            raise Failure(
                f"the worktree name {name} is taken: the branch {BRANCH_PREFIX}{name} exists"
            )
        for session_id, other in starts.items():
            if other.spec.worktree == name and find_repository(other.workspace) == source:
                raise Failure(f"the worktree name {name} is taken by {short_id(session_id)}")
    if spec.base not in ("", "HEAD") or spec.carry_changes:
        return spec
    return replace(spec, base=await git.head_ref() or commit)


def _save(record: Deferred, spec: LaunchSpec) -> None:
    if spec.parent or spec.labels:
        save_parent_and_labels(record.session_id, spec.parent, spec.labels)
    if spec.parent and allowances_of(spec.parent):  # The parent may be purged before the start.
        open_account(record.session_id, sources=[spec.parent], saved={}, given={})
    if spec.follow_events:
        set_rule(record.session_id, checked_events(spec.follow_events))
    DeferredStore().save(record)
