"""Carrying out one deferred record.

A scheduler can be killed at any point of an action, and the next one takes that action again. So
each action first finds out how far it got, and never sends a prompt or starts a task twice.
"""

from typing import assert_never

from craze.client.hub import reopen_session
from craze.client.hub_finder import local_hub_dialer
from craze.store.deferred import Deferred, LoadSession, OpenRoutinePull, RunRoutine, UnknownAction
from craze.system.environment import hub_variables
from craze.system.login_shell import login_environment
from craze.tasks.routines.occurrence import open_pull, run_if_due


async def carry_out(record: Deferred) -> Deferred | None:
    """Do the record's action, and return the record to keep in its place, if any.

    Raises `ExpectedError` if it should be tried again.
    """
    match record.action:
        case LoadSession():
            await reopen_session(local_hub_dialer(start=False), record.session_id)
            return None
        case RunRoutine(name):
            return await run_if_due(name, await login_environment(hub_variables()))
        case OpenRoutinePull(name):
            await open_pull(name, record.session_id, await login_environment(hub_variables()))
            return None
        case UnknownAction():
            return record
        case _:
            assert_never(record.action)
