"""Starting a session in a pool: submitting its job, waiting for that to run, and starting it there.

The record that starts the session goes through here several times. First it gets its job's name,
and then each new reason that the engine gives, so a killed hub submits no second job. The record
that follows the job is stored before the job exists, so every job has something to remove it.
"""

import base64
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import trio

from craze.client.machines.carry import carry_commit
from craze.client.machines.link import link_environment, run_craze
from craze.client.machines.machine import Machine
from craze.client.machines.transfer import push_refs, send_request
from craze.client.pools.engine import Engine, JobStatus, engine_of, new_job_name
from craze.client.pools.sessions import machine_of_job
from craze.errors import Failure
from craze.fleet.sessions import read_fleet
from craze.store.config import BrokenConfig, load_config, pool_named, read_config_file
from craze.store.config_tables import PoolConfig
from craze.store.copies import SessionCopy, copies_dir, copy_of, require_copy, save_copy
from craze.store.deferred import (
    Condition,
    Deferred,
    DeferredStore,
    FollowJob,
    LandSession,
    StartSession,
    job_id,
)
from craze.store.paths import display_path
from craze.store.usage_ledger import daily_allowances, use_of
from craze.system.files import decode_text
from craze.system.ids import short_id
from craze.system.terminal_text import clean_title, row_text
from craze.system.units import listed
from craze.tasks.bring_home import bring_home
from craze.tasks.deferred.handoff import combined_files, with_last_messages
from craze.tasks.deferred.rules import FinalFailure
from craze.tasks.pools.follow import daily_cap_of, lock_job
from craze.tasks.transfer_server import new_records, open_state_shell
from craze.workspace.landing.check_files import check_files
from craze.workspace.landing.work_state import keep_state, read_state
from craze.workspace.repository import real_path
from craze.workspace.worktrees.record import source_checkout, worktree_of
from protocol.control.launch import LaunchSpec
from protocol.control.rights import rights_of
from protocol.times import format_time
from protocol.transfer import (
    GetRoom,
    JobSettings,
    RecordPart,
    ResumeInJob,
    StartInJob,
    StoreRecords,
    Tighten,
)

_FIRST_PAUSE, _LONGEST_PAUSE = 1, 10


async def start_in_pool(
    record: Deferred, start: StartSession, env: Mapping[str, str]
) -> Deferred | None:
    """Take the next step, and return the record to keep. Raises `ExpectedError`."""
    pool = pool_named(start.spec.pool, load_config())
    settings, copy = job_settings(pool, env), copy_of(record.session_id)
    with link_environment(env):
        if copy and not copy.is_gone and record.job != copy.job:  # Only its host has gone.
            await _load_in_its_job(copy, settings)
            return None
        if not record.job:
            return await _named_once_allowed(record, start.spec.pool)
        if not (copy and _has_begun_in(record.job, copy)):
            engine = await _engine_for(record, start.spec.pool, pool, env)
            status = await _next_status(record, start.spec.pool, engine)
            if status is None:
                return record
            if status.state == "pending":
                return replace(record, job_pending=_shown(start.spec.pool, status), failures=0)
            name = f"{start.spec.pool}-{short_id(record.session_id)}"
            machine = Machine(name, engine.route(status.place))
            settings = replace(settings, daily_cap=await daily_cap_of(record.session_id))
            copy = await (
                _resume(machine, record.job, copy, settings)
                if copy
                else _start(machine, record, start, settings)
            )
            if _is_called_off(record):  # Without a copy in it, the job is removed.
                return None
            save_copy(copy)
        await bring_home(record.session_id)
        if _is_called_off(record):
            await run_craze(copy.route, ["stop", record.session_id])
    if not start.land:
        return None
    when, action = Condition(after_turn=True), LandSession()
    return replace(record, when=when, action=action, failures=0, error="", job="", job_pending="")


async def _load_in_its_job(copy: SessionCopy, settings: JobSettings) -> None:
    """An end of the job that is under way may have missed the new host, so it must see the load.

    So the record stays until that end is over, also after a failure, which may be a lost reply.
    """
    settings = replace(settings, daily_cap=await daily_cap_of(copy.session_id))
    request = ResumeInJob(session_id=copy.session_id, settings=settings)
    try:
        await send_request(machine_of_job(copy), request)
    finally:
        with await lock_job(copy.job):
            pass


def _has_begun_in(job: str, copy: SessionCopy) -> bool:
    """Whether an earlier try started the session in this job, which may have ended since."""
    return copy.job == job and (copy.agreed is not None or not copy.is_gone)


async def _named_once_allowed(record: Deferred, pool: str) -> Deferred:
    """Give the record its job's name, but not while the daily cap is used up."""
    held = replace(record, job_pending=f"pool {pool}: the daily cap is used up")
    while await trio.to_thread.run_sync(_is_daily_cap_used_up):
        if record != held or _is_called_off(record):
            return held
        await trio.sleep(_LONGEST_PAUSE)
    return replace(record, job=new_job_name(short_id(record.session_id)), job_pending="")


def _is_daily_cap_used_up() -> bool:
    return any(each.is_used_up for each in daily_allowances(time.time()))


def job_settings(pool: PoolConfig, env: Mapping[str, str]) -> JobSettings:
    """What goes to the job over its link, and never into its definition. Raises `Failure`."""
    if unset := [name for name in pool.env if name not in env]:
        raise Failure(f"the pool's env lists {listed(unset)}, which the environment lacks")
    config = _config_text(Path(pool.config).expanduser()) if pool.config else ""
    variables = {name: env[name] for name in pool.env}
    return JobSettings(variables, config, pool.idle, time_zone=time_zone(time.strftime("%z")))


def time_zone(offset: str) -> str:
    """The `TZ` for an offset such as `+0530`. POSIX counts westward, so the sign is turned."""
    return f"<{offset}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:5]}"


def _config_text(path: Path) -> str:
    """It is parsed here, since a job might queue for hours before it found the fault."""
    if not path.exists():
        raise Failure(f"the pool's config {display_path(path)} does not exist")
    try:
        return decode_text(read_config_file(path)[0])
    except BrokenConfig as error:
        raise Failure(f"the pool's config {error}") from None


async def _engine_for(
    record: Deferred, name: str, pool: PoolConfig, env: Mapping[str, str]
) -> Engine:
    """The engine as it was when the job was submitted. This stores the record that follows it."""
    store = DeferredStore()
    if (stored := store.find(job_id(record.job))) and isinstance(stored.action, FollowJob):
        return engine_of(stored.action.settings, env)
    engine = engine_of(await engine_of(pool, env).pinned(), env)
    await engine.status(record.job)  # An engine that cannot be reached leaves nothing to follow.
    follower = Deferred(
        id=job_id(record.job),
        created_at=format_time(time.time()),
        when=Condition(),
        action=FollowJob(
            name=record.job,
            session_id=record.session_id,
            starter=record.id,
            pool=name,
            settings=engine.pool,
        ),
    )
    await trio.to_thread.run_sync(store.save, follower)
    return engine


async def _next_status(record: Deferred, pool: str, engine: Engine) -> JobStatus | None:
    """Wait until the job runs or has a new reason not to. None if the record was called off."""
    if not record.job_pending:
        with await lock_job(record.job):
            if _is_called_off(record):
                return None
            if (await engine.status(record.job)).state == "missing":
                await engine.submit(record.job)
        return JobStatus("pending", "its job has been submitted")
    pause: float = _FIRST_PAUSE
    while not _is_called_off(record):
        try:
            status = await engine.status(record.job)
        except Failure as failure:  # A queued job outlasts a break in the network.
            status = JobStatus("pending", str(failure))
        if status.state in ("ended", "missing"):
            raise FinalFailure(f"its job ended before the session began: {status.reason}")
        if status.state == "running" or _shown(pool, status) != record.job_pending:
            return status
        await trio.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_PAUSE)
    return None


def _is_called_off(record: Deferred) -> bool:
    return DeferredStore().find(record.id) != record


def _shown(pool: str, status: JobStatus) -> str:
    return f"pool {pool}: {status.reason}"


async def _start(
    machine: Machine, record: Deferred, start: StartSession, settings: JobSettings
) -> SessionCopy:
    assert machine.route
    files = await combined_files(start, record.when.after)
    spec = start.spec
    if spec.sandbox is None and (files.is_confined or load_config().sandbox.enabled):
        spec = replace(spec, sandbox=True)
    carried = await carry_commit(machine, start.workspace, spec.base, commit=files.commit)
    request = StartInJob(
        session_id=record.session_id,
        settings=settings,
        workspace=carried.directory,
        spec=replace(_in_job(spec), base=carried.base),
        title=start.title,
        prompt=with_last_messages(start.prompt, record.when.after),
        check=start.check,
    )
    await _send_start(machine, request)
    return SessionCopy(
        session_id=record.session_id,
        machine=machine.name,
        route=machine.route,
        job=record.job,
        launch=spec,
        title=start.title or clean_title(row_text(start.prompt)),
        provider=spec.provider,
        workspace=str(copies_dir() / record.session_id),
        checks=(start.check.command,) if start.check else (),
        is_sandboxed=bool(spec.sandbox),
    )


async def _send_start(machine: Machine, request: StartInJob) -> None:
    """A job that answers, and yet fails this twice, lacks something such as the agent."""
    try:
        await send_request(machine, request)
    except Failure:
        await send_request(machine, GetRoom())
        try:
            await send_request(machine, request)
        except Failure as failure:
            raise FinalFailure(str(failure)) from None


async def _resume(
    machine: Machine, job: str, copy: SessionCopy, settings: JobSettings
) -> SessionCopy:
    """Give a new job all that the copy has. A landing may hold the copy, and wait for just this."""
    assert machine.route
    if not (copy.agreed and (worktree := worktree_of(copy.session_id))):
        raise FinalFailure("none of its files came home, so there is nothing to go on from")
    async with open_state_shell(read_fleet()[copy.session_id]) as shell:
        (state, left_out), of_checks = await read_state(shell), await check_files(shell)
    if left_out:
        raise FinalFailure(f"its copy cannot go to a job: {left_out}")
    source = str(source_checkout(worktree))
    carried = await carry_commit(machine, source, worktree.target, commit=worktree.base)
    ref = await keep_state(worktree, state, "outgoing")
    refspecs = [f"+{ref}:refs/craze-incoming/{copy.session_id}"]
    await push_refs(machine, Path(worktree.git_dir), carried.directory, refspecs)
    request = ResumeInJob(
        session_id=copy.session_id,
        settings=settings,
        repository=carried.directory,
        folder=str(real_path(copy.workspace).relative_to(real_path(worktree.path))),
        spec=replace(_in_job(copy.launch), worktree=copy.worktree, base=carried.base),
        title=copy.title,
        state=state,
        check_files=of_checks,
        use=await trio.to_thread.run_sync(use_of, copy.session_id),
    )
    for parts in _batches(copy):
        await send_request(machine, StoreRecords(copy.session_id, parts))
    await send_request(machine, request)
    while (latest := require_copy(copy.session_id)).launch != copy.launch:  # Changed meanwhile.
        copy = latest
        await send_request(machine, Tighten(copy.session_id, rights_of(copy.launch).level))
    copy = replace(copy, agreed=state, is_being_replaced=False)
    return replace(copy, route=machine.route, job=job, is_gone=False)


def _batches(copy: SessionCopy) -> Iterator[tuple[RecordPart, ...]]:
    """The session's journals and results, in pieces that one request can hold."""
    sizes, has_more = dict[str, int](), True
    while has_more:
        parts, has_more = new_records(copy.workspace, copy.session_id, sizes)
        sizes |= {each.name: each.offset + len(base64.b64decode(each.data)) for each in parts}
        yield parts


def _in_job(spec: LaunchSpec) -> LaunchSpec:
    """The family and the labels are kept here. The spec is already held to the parent's rights."""
    return replace(spec, pool="", parent="", labels=(), follow_events=())
