"""Landing a session that was started with `--land`.

It is `craze land` in a process of its own, so that the hooks and the check get the session's
environment and not the hub's. That command already goes on from wherever it was killed.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import trio

from craze.client.dependencies import read_turns
from craze.client.machines.link import link_environment
from craze.client.machines.transfer import machine_of
from craze.client.roster.from_hubs import open_rosters
from craze.client.roster.row_status import list_state
from craze.errors import Failure
from craze.store.copies import SessionCopy, copy_of
from craze.store.deferred import Deferred, DeferredStore
from craze.system.child import describe_exit
from craze.system.interpreter import module_command
from craze.system.terminal_text import row_text
from craze.tasks.bring_home import bring_home
from craze.tasks.deferred.rules import FinalFailure
from protocol.codec import DecodeError, decode
from protocol.frozen import frozen
from protocol.times import format_time

BUSY_SECONDS = 10
_RELOOK_SECONDS = 60


@frozen
class _LandOutcome:
    status: str
    reason: str = ""
    error: str = ""


async def land_session(record: Deferred, env: Mapping[str, str]) -> Deferred | None:
    if (copy := copy_of(record.session_id)) and not copy.job:  # The hub follows a job anyway.
        with link_environment(env):
            if not await _has_passed_there(record, copy):
                return None
    turns = read_turns(record.session_id, has_host=False)
    if not turns.has_passed:
        return None if turns.stopped else record
    command = (*module_command("craze"), "land", "--json", record.session_id)
    done = await trio.run_process(
        command, env=env, cwd="/", capture_stdout=True, capture_stderr=True, check=False
    )
    try:
        outcome = decode(_LandOutcome, done.stdout)
    except DecodeError:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Failure(row_text(said, 300) or describe_exit(done.returncode)) from None
    return after_landing(record, outcome.reason, outcome.error, time.time())


async def _has_passed_there(record: Deferred, copy: SessionCopy) -> bool:
    """Follow another machine's session until its turn has passed. False if it was called off."""
    session_id, brought = copy.session_id, object()
    async with open_rosters([machine_of(copy)], "hub") as rosters:
        while DeferredStore().find(record.id) == record:
            [roster] = seen = rosters.value
            row = next((each for each in roster.rows if each.session_id == session_id), None)
            state = row and (list_state(row), row.session and row.session.last_turn)
            is_working = row and list_state(row) in ("starting", "working")
            # Without a row, its host may still be saving that it was stopped.
            if roster.loaded and not (roster.trouble or is_working or (row and state == brought)):
                with suppress(Failure):  # The next look tries again.
                    await bring_home(session_id)
                    brought, turns = state, read_turns(session_id, has_host=False)
                    if turns.stopped or (copy_of(session_id) or copy).is_gone:
                        return False
                    if turns.has_passed:
                        return True
            with trio.move_on_after(_RELOOK_SECONDS):
                await rosters.wait_past(seen)
    return False


def after_landing(record: Deferred, reason: str, error: str, now: float) -> Deferred | None:
    """The record to keep, given why `craze land` did not land. Raises `Failure` if it failed."""
    match reason:
        case "" | "no_changes":
            return None
        case "busy" | "needs_input":
            when = replace(record.when, not_before=format_time(now + BUSY_SECONDS))
            return replace(record, when=when)
        case "conflict" | "check_failed" | "hook_failed":  # The agent has had its rounds.
            raise FinalFailure(error)
    raise Failure(error)
