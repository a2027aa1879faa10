"""The `creates` actor, which runs each `session.create` and `session.reopen`.

Each is a child of this actor and not of a connection, so it carries on when its caller hangs up.

A caller that lost its answer repeats the create with the same `requestId`, and must not get a
second session. The actor remembers outcomes for a while, and gives a repeat the same one.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias, TypeVar, assert_never

import trio

from actors import Child, Mailbox, Ref, Reply, Started, Supervisor, open_supervisor, open_tasks
from craze.hub.create import CreateParams, create_session, request_conflict
from craze.hub.hosts import Hosts
from craze.hub.reopen import reopen
from craze.hub.scheduler import DeferredWork
from craze.store.copies import copied_sessions
from protocol.control.environment import Environment
from protocol.control.errors import Refusal
from protocol.control.hub import Created, Reopened
from protocol.frozen import frozen

IN_FLIGHT = 16
KEPT_ANSWERS = 256
KEEP_SECONDS = 600
R = TypeVar("R")


def hub_closing() -> Refusal:
    return Refusal("closing", "the hub is exiting")


@frozen
class BeginCreate:
    """The reply comes at once, and holds a second reply, which the outcome will fill."""

    reply: Reply[Reply[Created]]
    params: CreateParams
    request_id: str
    caller_env: Environment | None = field(repr=False)
    """It may hold secrets, so it is kept out of `params`, whose digest goes to disk."""


@frozen
class BeginReopen:
    """Give a saved session a host. Its reply holds a second one, as in `BeginCreate`."""

    reply: Reply[Reply[Reopened]]
    saved_id: str
    caller_env: Environment | None = field(repr=False)


@frozen
class CreateFinished:
    request_id: str


@frozen
class Drain:
    """Begin nothing more, wait for the jobs that have begun, reply, and end."""

    reply: Reply[None]


CreatesMessage: TypeAlias = BeginCreate | BeginReopen | CreateFinished | Drain


async def run_creates(
    started: Started[Ref[CreatesMessage]], hosts: Hosts, deferred: DeferredWork | None
) -> None:
    with Mailbox[CreatesMessage](IN_FLIGHT) as mailbox:  # When it is full, senders wait.
        async with open_supervisor() as jobs, open_tasks() as tasks:
            creates = _CreatesState(hosts, deferred, jobs, tasks, mailbox.ref)
            started(mailbox.ref)
            async for message in mailbox:
                match message:
                    case BeginCreate(reply, params, request_id, caller_env):
                        reply.send(await creates.begin_create(params, request_id, caller_env))
                    case BeginReopen(reply, saved_id, caller_env):
                        reply.send(await creates.begin_reopen(saved_id, caller_env))
                    case CreateFinished(request_id):
                        creates.record_finish(request_id)
                    case Drain(reply):
                        await jobs.join()
                        reply.send(None)
                        return
                    case _:
                        assert_never(message)


@dataclass
class _RememberedCreate:
    digest: str
    outcome: Reply[Created]
    finished_at: float | None = None


class _CreatesState:
    """All that the actor knows. Only its message loop calls the public methods."""

    def __init__(
        self,
        hosts: Hosts,
        deferred: DeferredWork | None,
        jobs: Supervisor,
        tasks: trio.Nursery,
        own_ref: Ref[CreatesMessage],
    ) -> None:
        self._hosts, self._jobs, self._tasks, self._own_ref = hosts, jobs, tasks, own_ref
        self._deferred = deferred
        self._by_request_id: dict[str, _RememberedCreate] = {}

    async def begin_create(
        self, params: CreateParams, request_id: str, caller_env: Environment | None
    ) -> Reply[Created]:
        self._forget_old_outcomes()
        outcome = Reply[Created]()
        if earlier := self._by_request_id.get(request_id):
            if earlier.digest == params.digest:
                return earlier.outcome
            outcome.refuse(request_conflict(request_id))
            return outcome
        work = partial(create_session, self._hosts, self._deferred, params, request_id, caller_env)
        if (job := await self._start_job(work, outcome)) and request_id:
            self._by_request_id[request_id] = _RememberedCreate(params.digest, outcome)
            self._tasks.start_soon(self._report_finish, job, request_id)
        return outcome

    async def begin_reopen(self, saved_id: str, caller_env: Environment | None) -> Reply[Reopened]:
        outcome = Reply[Reopened]()
        work = partial(reopen, self._hosts, saved_id, caller_env)
        if self._deferred and saved_id in copied_sessions():
            from craze.hub.defer import defer_resume  # It brings in SQLite and git.

            work = partial(defer_resume, self._deferred, self._hosts, saved_id, caller_env)
        await self._start_job(work, outcome)
        return outcome

    def record_finish(self, request_id: str) -> None:
        self._by_request_id[request_id].finished_at = trio.current_time()

    async def _start_job(
        self, work: Callable[[], Awaitable[R]], outcome: Reply[R]
    ) -> Child[None] | None:
        """Start a child that fills `outcome`. If too many run, refuse it and return None."""
        if len(self._jobs) >= IN_FLIGHT:
            outcome.refuse(Refusal("busy", f"{IN_FLIGHT} sessions are starting; try again"))
            return None
        return await self._jobs.start("create", _run_job, work, outcome, on_crash="isolate")

    async def _report_finish(self, job: Child[None], request_id: str) -> None:
        # The job cannot send this itself: `Drain` waits for it, and reads no message meanwhile.
        await job.join()
        await self._own_ref.tell(CreateFinished(request_id))

    def _forget_old_outcomes(self) -> None:
        finished = sorted(
            (create.finished_at, request_id)
            for request_id, create in self._by_request_id.items()
            if create.finished_at is not None
        )
        for newer_ones, (finished_at, request_id) in enumerate(reversed(finished)):
            if newer_ones >= KEPT_ANSWERS or trio.current_time() - finished_at > KEEP_SECONDS:
                del self._by_request_id[request_id]


async def _run_job(
    started: Started[None], work: Callable[[], Awaitable[R]], outcome: Reply[R]
) -> None:
    """Fill `outcome` however `work` ends, so that no caller waits for ever."""
    started(None)
    try:
        outcome.send(await work())
    except Refusal as refusal:
        outcome.refuse(refusal)
    except trio.Cancelled:
        outcome.refuse(hub_closing())
        raise
    finally:  # Only the first answer counts, so this one is heard only after a crash.
        outcome.refuse(Refusal("command_aborted", "the hub failed; its log says how"))
