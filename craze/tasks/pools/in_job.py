"""Inside a job: starting its session, or going on with one that an earlier job had.

Each request can be sent again, since the hub that sends it may be killed before the answer.
"""

import time
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import assert_never

from craze.client.reopen import ensure_host
from craze.errors import Failure
from craze.fleet.update import tighten_session
from craze.store.config import load_config, read_config_file
from craze.store.config_tables import read_sandbox
from craze.store.copies import carried_dir
from craze.store.deferred import Condition, Deferred, StartSession, task_id
from craze.store.index import restore_rows, saved_row
from craze.store.index_rules import LEFT_BEHIND, IndexRow
from craze.store.paths import config_path, journal_dir
from craze.store.runs import read_runs
from craze.store.turn_results import ResultStore
from craze.store.usage_ledger import adopt_use, save_daily_cap, use_of
from craze.system.directories import make_directories
from craze.system.environment import caller_environment
from craze.system.files import replace_file
from craze.tasks.bring_home import plain_shell, store_records
from craze.tasks.deferred.start import StartSteps, start_session
from craze.workspace.landing.check_files import adopt_check_files
from craze.workspace.landing.work_state import apply_state
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.removal import discard
from protocol.control.launch import LaunchSpec
from protocol.control.rights import rights_of
from protocol.times import format_time
from protocol.transfer import JobSettings, ResumeInJob, SetDailyCap, StartInJob, StoreRecords


class _StepsInJob(StartSteps):
    def is_withdrawn(self) -> bool:
        """The record is on the other machine, whose hub removes the job if it is."""
        return False


async def answer(request: StartInJob | StoreRecords | ResumeInJob | SetDailyCap) -> object:
    """Raises `Failure`."""
    match request:
        case StartInJob():
            await _start_here(request)
        case StoreRecords():
            _store_here(request)
        case ResumeInJob():
            await _resume_here(request)
        case SetDailyCap():
            save_daily_cap(request.cap)
            return use_of(request.session_id)
        case _:
            assert_never(request)
    return {}


async def _start_here(request: StartInJob) -> None:
    start = StartSession(
        workspace=request.workspace,
        spec=request.spec,
        prompt=request.prompt,
        title=request.title,
        check=request.check,
    )
    record = Deferred(
        id=task_id(request.session_id),
        session_id=request.session_id,
        created_at=format_time(time.time()),
        when=Condition(),
        action=start,
    )
    await start_session(record, start, _StepsInJob(record, start, _set_up(request.settings)))
    # An earlier request may have started it, before its permissions were tightened.
    await tighten_session(request.session_id, rights_of(request.spec).level)


def _store_here(request: StoreRecords) -> None:
    """The journals wait apart, or the index would make a row with the last job's workspace."""
    if saved_row(request.session_id) is None:
        store_records(_incoming_dir(), request.session_id, request.parts)


async def _resume_here(request: ResumeInJob) -> None:
    env = _set_up(request.settings)
    row = saved_row(request.session_id) or await _restore(request)
    await ensure_host(row, env=env, spec=LaunchSpec(unattended=row.saved_launch.unattended))
    if request.state:  # An earlier request may have restored it, before it was tightened.
        await tighten_session(request.session_id, rights_of(request.spec).level)


async def _restore(request: ResumeInJob) -> IndexRow:
    """Make the worktree and the index row that the session had in its last job."""
    if request.state is None:
        raise Failure("this job does not have the session, and was not sent its work")
    session_id, spec = request.session_id, request.spec
    if begun := worktree_of(session_id):
        await discard(begun)
    worktree, _ = await create_worktree(
        request.repository,
        session_id,
        name=spec.worktree or "",
        base=spec.base,
        setup=load_config().worktree_setup,
    )
    await apply_state(shell := await plain_shell(worktree), request.state)
    await adopt_check_files(shell, request.check_files)
    workspace = str(Path(worktree.path, request.folder))
    journals = sorted(_incoming_dir().glob("*.jsonl"))
    results, runs = ResultStore(session_id), read_runs(journals)
    results.save_state(replace(results.state(), never_prompted=True))  # The agent starts afresh.
    row = IndexRow(
        session_id=LEFT_BEHIND,
        provider=spec.provider,
        cwd=workspace,
        title=request.title,
        craze_id=session_id,
        updated_at=format_time(time.time()),
        launch=replace(spec, base=""),
        incarnation=runs[-1].incarnation if runs else "",
        worktree=worktree.name,
    )
    adopt_use(session_id, request.repository, request.use)
    restore_rows([row])
    make_directories(journal_dir(workspace))
    for path in journals:
        path.rename(journal_dir(workspace) / path.name)
    return row


def _incoming_dir() -> Path:
    return carried_dir() / "journals"


def _set_up(settings: JobSettings) -> dict[str, str]:
    """Write the job's config and daily cap, and return its session's environment.

    The config names the pool's variables, so that a sandbox lets them in, but has no values.
    """
    import tomlkit

    path = config_path()
    try:
        config = tomllib.loads(settings.config) if settings.config else read_config_file(path)[1]
    except tomllib.TOMLDecodeError as error:
        raise Failure(f"the pool's config is not valid TOML: {error}") from None
    config |= dict.fromkeys(("host_idle_exit", "host_idle_exit_unattended"), settings.idle)
    if not (sandbox := read_sandbox(table := config.get("sandbox", {}))).fault:
        config["sandbox"] = {**table, "env": sorted({*sandbox.env, *settings.variables})}
    make_directories(path.parent)
    replace_file(path, tomlkit.dumps(config).encode())
    save_daily_cap(settings.daily_cap)
    return {**caller_environment(), "TZ": settings.time_zone, **settings.variables}
