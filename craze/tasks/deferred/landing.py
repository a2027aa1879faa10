"""Landing a session that was started with `--land`.

It is `craze land` in a process of its own, so that the hooks and the check get the session's
environment and not the hub's. That command already goes on from wherever it was killed.
"""

import time
from collections.abc import Mapping
from dataclasses import replace

import trio

from craze.client.dependencies import read_turns
from craze.errors import Failure
from craze.store.deferred import Deferred
from craze.system.child import describe_exit
from craze.system.interpreter import module_command
from craze.system.terminal_text import row_text
from craze.tasks.deferred.rules import FinalFailure
from protocol.codec import DecodeError, decode
from protocol.frozen import frozen
from protocol.times import format_time

BUSY_SECONDS = 10


@frozen
class _LandOutcome:
    status: str
    reason: str = ""
    error: str = ""


async def land_session(record: Deferred, env: Mapping[str, str]) -> Deferred | None:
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
