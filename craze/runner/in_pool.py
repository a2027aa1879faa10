"""An assignment's session in a pool. The hub follows its job, and the runner works on its copy."""

from dataclasses import replace

import trio

from craze.client.hub import HubRefusal, create_call, create_session
from craze.client.locator import HostAddress, LocalLocator, NotRunning
from craze.client.machines.machine import LOCAL
from craze.client.pools.sessions import wait_for_job
from craze.errors import Failure
from craze.runner.context import RunnerContext
from craze.runner.record import Assignment
from craze.store.deferred import Deferred, DeferredStore, StartSession
from protocol.control.launch import LaunchSpec


def waiting_start(context: RunnerContext, assignment: Assignment) -> Deferred | None:
    """The hub's record of the assignment's session, until that has started in its job."""
    wanted = assignment.worktree, context.profile.directory
    for record in DeferredStore().tasks():
        start = record.action
        if isinstance(start, StartSession) and (start.spec.worktree, start.workspace) == wanted:
            return record
    return None


async def submit(context: RunnerContext, spec: LaunchSpec, title: str) -> None:
    """Ask the hub for a session with no prompt. Raises `Failure`."""
    call = create_call(context.profile.directory, replace(spec, pool=context.pool), title)
    try:
        await create_session(
            LOCAL.hub_dialer(), replace(call, environment=LOCAL.environment_to_send())
        )
    except HubRefusal as refusal:
        raise Failure(refusal.advice) from None


async def await_start(record: Deferred) -> str | None:
    """Wait for as long as the engine queues the job. Returns why it did not start, if so."""
    try:
        await wait_for_job(record.id)
    except Failure as failure:
        await trio.to_thread.run_sync(DeferredStore().remove, record.id)
        return str(failure)
    return None


async def host_in_job(session_id: str) -> HostAddress:
    """Find the session's host. If its job has ended, it gets another."""
    locator = LocalLocator(str)
    try:
        return await locator.find(session_id)
    except NotRunning:
        return await locator.load(session_id)
