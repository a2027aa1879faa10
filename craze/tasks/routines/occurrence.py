"""One occurrence of a routine: its claim, its precheck, its session and its pull request.

An occurrence is written into the routine before anything runs, and that moves the schedule past
it. So whenever craze is killed, it is never run again, and any number of missed times make one run.
"""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import trio

from craze.agents.known_keys import key_redactor
from craze.client.dependencies import read_turns
from craze.client.find import running_sessions
from craze.client.hub import create_call, create_session
from craze.client.hub_finder import local_hub_dialer
from craze.client.notifications import send_notification
from craze.errors import Failure
from craze.fleet.sessions import read_fleet
from craze.store.callers import require_person
from craze.store.config import load_config
from craze.store.deferred import Condition, Deferred, DeferredStore, OpenRoutinePull
from craze.store.paths import cache_dir, namespace
from craze.store.process_groups import GroupFile
from craze.store.routines import Routine, RoutineRun, find_routine, read_routine, save_routine
from craze.store.turn_results import ResultStore
from craze.system.desktop_notifications import UserNotification
from craze.system.environment import caller_environment, home_directory
from craze.system.ids import host_id, short_id
from craze.system.interpreter import module_command
from craze.system.locks import is_held, try_lock
from craze.system.terminal_text import row_text
from craze.tasks.routines.changes import lock_routines, next_due, next_record, settled
from craze.tasks.routines.clean_up import remove_spare_worktrees
from craze.tasks.routines.schedule import time_zone
from craze.workspace.shell import run_shell
from protocol.control.environment import to_wire
from protocol.control.hub import TaskTerms
from protocol.errors import ExpectedError
from protocol.times import format_time, parse_time

KEPT_RUNS = 50
PRECHECK_SECONDS = 600
_PULL_SECONDS = 1800
_CANNOT_RUN = (126, 127)
_NOTE_CELLS = 300


async def run_if_due(name: str, environment: Mapping[str, str]) -> Deferred | None:
    """Run the routine if its time has come, and return the record for its next time, if any."""
    await _find_lost_sessions(name)
    with await lock_routines():
        if (routine := find_routine(name)) is None or routine.state != "active":
            return None
        now, due = time.time(), next_due(routine)
        if due > now:
            return next_record(routine)
        run = RoutineRun(at=format_time(now), due_at=format_time(due))
        save_routine(routine := _with_run(settled(routine, now), run))
    if (run := await _carry_out(routine, run, environment)).status == "failed":
        await _notify(name, run.note)
    return next_record(routine)


async def run_now(name: str) -> RoutineRun:
    """Run the routine once, outside its schedule and in this process's environment."""
    require_person("run a routine")
    await _find_lost_sessions(name)
    with await lock_routines():
        if (routine := read_routine(name)).state == "proposed":
            raise Failure(f"{name} is only proposed; craze routine resume {name} activates it")
        run = RoutineRun(at=format_time(time.time()))
        save_routine(routine := _with_run(routine, run))
    return await _carry_out(routine, run, caller_environment())


def is_starting(name: str) -> bool:
    """Whether some process is starting a run. If none is, a `starting` run was cut off."""
    return is_held(_starter_lock(name))


def is_at_work(session_id: str) -> bool:
    """Whether a run's session is in its turn, or waits for a slot or for a limit's end."""
    records = DeferredStore().listing().records
    own = (each for each in records if each.session_id == session_id and each.is_pending)
    if any(not isinstance(each.action, OpenRoutinePull) for each in own):
        return True
    has_host = any(each.craze_session_id == session_id for each in running_sessions())
    return has_host and ResultStore(session_id).state().running is not None


async def open_pull(name: str, session_id: str, environment: Mapping[str, str]) -> None:
    """Open a completed run's draft pull request. Raises `Failure` if it should be tried again.

    `craze pr` does it in a process of its own, since git, its hooks and the forge's token need the
    user's environment, which the hub does not have.
    """
    if not _has_passed(session_id):  # A person stopped it.
        return
    command = [*module_command("craze"), "pr", session_id, "--draft", "--json"]
    reason, note = "error", "it took too long"
    with trio.move_on_after(_PULL_SECONDS):
        done = await trio.run_process(
            command,
            env=environment,
            cwd=home_directory(),
            capture_stdout=True,
            capture_stderr=True,
            check=False,
        )
        try:
            result = json.loads(done.stdout)
            reason, note = result.get("reason"), result.get("error") or result["url"]
        except ValueError:
            note = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    note = _storable(f"no pull request: {note}" if reason else note, environment)
    with await lock_routines():
        if routine := find_routine(name):
            runs = (
                replace(r, note=note) if r.session_id == session_id else r for r in routine.runs
            )
            save_routine(replace(routine, runs=tuple(runs)))
    if reason and reason != "no_changes":
        await _notify(name, note)
        raise Failure(note)


async def _carry_out(
    routine: Routine, run: RoutineRun, environment: Mapping[str, str]
) -> RoutineRun:
    """Start the run or skip it, and store which. A failure belongs to this run alone."""
    if (lock := try_lock(_starter_lock(routine.name))) is None:
        return await _stored(routine, replace(run, status="skipped", note="another is starting"))
    with lock:
        try:
            if why := _overlap(read_routine(routine.name)) or await _precheck(routine, environment):
                run = replace(run, status="skipped", note=why)
            elif (now := find_routine(routine.name)) is None or now.state != routine.state:
                run = replace(run, status="skipped", note="it was paused during its precheck")
            else:
                run = await _start(routine, run, environment)
        except ExpectedError as error:
            run = replace(run, status="failed", note=str(error))
        run = await _stored(routine, replace(run, note=_storable(run.note, environment)))
    with suppress(Failure):  # The next run tries again.
        await remove_spare_worktrees(read_routine(routine.name))
    return run


def _overlap(routine: Routine) -> str | None:
    last = next((run.session_id for run in reversed(routine.runs) if run.session_id), "")
    return f"{short_id(last)} is still at work" if last and is_at_work(last) else None


async def _precheck(routine: Routine, environment: Mapping[str, str]) -> str | None:
    """Why the precheck wants no run, or None if it wants one. Raises `Failure` if it is broken."""
    if not routine.precheck:
        return None
    with trio.move_on_after(PRECHECK_SECONDS):
        ran = await run_shell(
            routine.precheck,
            Path(routine.directory),
            variables={**environment, "PWD": routine.directory},
            watcher=GroupFile(host_id()),
        )
        last_line = ran.output.rpartition("\n")[2]
        said = f"the precheck exited {ran.exit_code}" + (f": {last_line}" if last_line else "")
        if ran.exit_code in _CANNOT_RUN:
            raise Failure(said)
        return said if ran.exit_code else None
    raise Failure(f"the precheck took over {PRECHECK_SECONDS // 60} minutes")


async def _start(routine: Routine, run: RoutineRun, environment: Mapping[str, str]) -> RoutineRun:
    """Have the hub start the session, as it does any task, once there is a slot."""
    name = _name_of(routine, run)
    call = replace(
        create_call(routine.directory, replace(routine.spec, worktree=name), name, routine.prompt),
        task=TaskTerms(check=routine.check),
        environment=to_wire(environment),
    )
    created = await create_session(local_hub_dialer(), call)
    return await _with_session(routine, run, created.session.session_id)


def _name_of(routine: Routine, run: RoutineRun) -> str:
    """The title of the run's session, and the name of its worktree."""
    when = datetime.fromtimestamp(parse_time(run.at), time_zone(routine.zone))
    return f"{routine.name}-{when:%Y%m%d-%H%M%S}"


async def _with_session(routine: Routine, run: RoutineRun, session_id: str) -> RoutineRun:
    if routine.opens_pull:
        await trio.to_thread.run_sync(_defer_pull, routine.name, session_id)
    return replace(run, status="started", session_id=session_id)


def _defer_pull(name: str, session_id: str) -> None:
    """Wait to open this run's pull request, and no longer for earlier runs that did not pass."""
    store, action = DeferredStore(), OpenRoutinePull(name)
    for each in store.listing().records:
        if each.action == action and not (each.is_pending and _has_passed(each.session_id)):
            store.remove(each.id)
    record = Deferred(
        id=f"pull-{session_id}",
        session_id=session_id,
        created_at=format_time(time.time()),
        when=Condition(after_turn=True),
        action=action,
    )
    store.save(record)


def _has_passed(session_id: str) -> bool:
    return read_turns(session_id, has_host=False).has_passed


async def _find_lost_sessions(name: str) -> None:
    """Give each run that was cut off the session that the hub made for it all the same, if any."""
    if (routine := find_routine(name)) is None or is_starting(name):
        return
    for run in routine.runs:
        if run.status == "starting":
            fleet = await trio.to_thread.run_sync(read_fleet)
            with suppress(Failure):
                session = await trio.to_thread.run_sync(fleet.find, _name_of(routine, run))
                await _stored(routine, await _with_session(routine, run, session.id))


async def _stored(routine: Routine, run: RoutineRun) -> RoutineRun:
    with await lock_routines():
        if now := find_routine(routine.name):
            runs = (run if each.at == run.at else each for each in now.runs)
            save_routine(replace(now, runs=tuple(runs)))
    return run


def _with_run(routine: Routine, run: RoutineRun) -> Routine:
    """Add a run. The last that had a session is never dropped, since an overlap is told by it."""
    older, newer = routine.runs[: 1 - KEPT_RUNS], routine.runs[1 - KEPT_RUNS :]
    if not any(each.session_id for each in newer):
        newer = (*[each for each in older if each.session_id][-1:], *newer)
    return replace(routine, runs=(*newer, run))


def _storable(note: str, environment: Mapping[str, str]) -> str:
    redactor = key_redactor(load_config(), environment)
    return row_text(redactor.text(note), _NOTE_CELLS)


def _starter_lock(name: str) -> Path:
    return cache_dir("routines") / f"{namespace()}-{name}.lock"


async def _notify(name: str, text: str) -> None:
    """Tell the user of a failure that has no session to tell of it."""
    title = f"Routine {name} failed"
    notification = UserNotification(title, text, discreet=(title, "see craze routine status"))
    with suppress(Failure):  # `craze routine status` shows it all the same.
        await send_notification(notification, load_config().notifications)
