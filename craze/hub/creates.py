"""The actor over every create and reopen. Each is its child, and so outlives the caller."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, assert_never

import trio

from actors import Mailbox, Ref, Reply, Started, Supervisor, open_supervisor
from craze.hub.create import create
from craze.hub.create_params import CreateParams, conflict
from craze.hub.hosts import Hosts
from craze.hub.reopen import reopen
from protocol.control.environment import Environment
from protocol.control.errors import Refusal
from protocol.control.hub import Created, Reopened
from protocol.frozen import frozen

IN_FLIGHT = 16
KEPT_ANSWERS = 256
KEEP_SECONDS = 600


@frozen
class BeginCreate:
    """Answered at once, with the slot that the result will fill."""

    begun: Reply[Reply[Created]]
    order: CreateParams
    request_id: str
    environment: Environment | None = field(repr=False)
    """Not part of the order, whose digest is written to disk."""


@frozen
class BeginReopen:
    begun: Reply[Reply[Reopened]]
    id: str
    environment: Environment | None = field(repr=False)


@frozen
class Drain:
    """Finish what was begun, and read no more mail."""

    drained: Reply[None]


CreatesMail: TypeAlias = BeginCreate | BeginReopen | Drain


@dataclass
class _Job:
    digest: str
    outcome: Reply[Any]
    finished_at: float | None = None


async def run_creates(started: Started[Ref[CreatesMail]], hosts: Hosts) -> None:
    with Mailbox[CreatesMail](IN_FLIGHT) as mailbox:  # When it is full, connections wait.
        async with open_supervisor() as children:
            creates = _Creates(hosts, children)
            started(mailbox.ref)
            async for mail in mailbox:
                match mail:
                    case BeginCreate(begun, order, request_id, sent):
                        begun.send(await creates.create(order, request_id, sent))
                    case BeginReopen(begun, wanted, sent):
                        begun.send(await creates.reopen(wanted, sent))
                    case Drain(drained):
                        await children.join()
                        return drained.send(None)
                    case _:
                        assert_never(mail)


class _Creates:
    def __init__(self, hosts: Hosts, children: Supervisor) -> None:
        self._hosts, self._children = hosts, children
        self._jobs: dict[str, _Job] = {}

    async def create(
        self, order: CreateParams, request_id: str, sent: Environment | None
    ) -> Reply[Created]:
        self._forget_old_answers()
        if known := self._jobs.get(request_id):
            return known.outcome if known.digest == order.digest else _refused(conflict(request_id))
        job = _Job(order.digest, Reply())
        work = partial(create, self._hosts, order, request_id, sent)
        if await self._begin(job, work) and request_id:
            self._jobs[request_id] = job
        return job.outcome

    async def reopen(self, wanted: str, sent: Environment | None) -> Reply[Reopened]:
        await self._begin(job := _Job("", Reply()), partial(reopen, self._hosts, wanted, sent))
        return job.outcome

    async def _begin(self, job: _Job, work: Callable[[], Awaitable[object]]) -> bool:
        if len(self._children) >= IN_FLIGHT:
            job.outcome.refuse(Refusal("busy", f"{IN_FLIGHT} sessions are starting; try again"))
            return False
        await self._children.start("create", _carry_out, job, work, on_crash="isolate")
        return True

    def _forget_old_answers(self) -> None:
        finished = sorted(
            (job.finished_at, name)
            for name, job in self._jobs.items()
            if job.finished_at is not None
        )
        for place, (at, name) in enumerate(reversed(finished)):
            if place >= KEPT_ANSWERS or trio.current_time() - at > KEEP_SECONDS:
                del self._jobs[name]


async def _carry_out(
    started: Started[None], job: _Job, work: Callable[[], Awaitable[object]]
) -> None:
    started(None)
    try:
        job.outcome.send(await work())
    except Refusal as refusal:
        job.outcome.refuse(refusal)
    except trio.Cancelled:
        job.outcome.refuse(closing())
        raise
    finally:
        job.outcome.refuse(Refusal("command_aborted", "the hub failed; its log says how"))
        job.finished_at = trio.current_time()


def closing() -> Refusal:
    return Refusal("closing", "the hub is exiting")


def _refused(refusal: Refusal) -> Reply[Any]:
    reply = Reply[Any]()
    reply.refuse(refusal)
    return reply
