"""The actor that knows clients and their commands, and so runs each command at most once.

A command that it has admitted runs in its nursery, so losing a connection never cancels one.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, assert_never

import trio

from actors import Fence, FenceRaised, Mailbox, Ref, Reply, Started, Ticket, open_tasks
from craze.host.clients import ClientGreeting, Clients
from craze.host.receipts import Key, Receipts, digest_of
from craze.session.messages import HandleCall, SessionMessage, answer_with
from protocol.control.commands import SessionCommand
from protocol.control.errors import Refusal
from protocol.control.hello import Resume
from protocol.frozen import frozen

MAILBOX = 16


@frozen
class Greet:
    reply: Reply[ClientGreeting]
    resume: Resume | None
    hang_up: Callable[[], None]


@frozen
class Leave:
    token: str
    hang_up: Callable[[], None]


@frozen
class Submit:
    reply: Reply[Any]
    client_id: str
    call: SessionCommand


@frozen
class _Finished:
    key: Key
    outcome: Any
    reply: Reply[Any]


RegistrarMessage: TypeAlias = Greet | Leave | Submit | _Finished


def closing() -> Refusal:
    return Refusal("closing", "the host is closing")


class _Registrar:
    def __init__(
        self,
        itself: Ref[RegistrarMessage],
        session: Ref[SessionMessage],
        fence: Fence,
        tasks: trio.Nursery,
    ) -> None:
        self._itself, self._session, self._fence, self._tasks = itself, session, fence, tasks
        self._clients, self._receipts = Clients(), Receipts()

    async def take(self, message: RegistrarMessage) -> None:
        now = trio.current_time()
        match message:
            case Greet(reply, resume, hang_up):
                for client_id in self._clients.retire(now):
                    self._receipts.forget(client_id)
                reply.send(self._clients.greet(resume, hang_up))
            case Leave(token, hang_up):
                self._clients.leave(token, hang_up, now)
            case Submit():
                await self._submit(message, now)
            case _Finished(key, outcome, reply):
                self._receipts.finish(key, outcome, now)
                answer_with(reply, outcome)
            case _:
                assert_never(message)

    async def _submit(self, message: Submit, now: float) -> None:
        call = message.call
        key, digest = (message.client_id, int(call.command_id)), digest_of(call)
        # Before the fence: `closing` says that nothing ran, which is false of a repeat.
        if receipt := self._receipts.find(key, digest, now):
            return answer_with(message.reply, receipt.outcome)
        try:
            ticket = await self._fence.admit()
        except FenceRaised:
            raise closing() from None
        self._receipts.begin(key, digest)
        answer = Reply[Any]()
        await self._session.tell(HandleCall(answer, call, f"{message.client_id}/{call.command_id}"))
        self._tasks.start_soon(self._await_answer, key, answer, message.reply, ticket)

    async def _await_answer(
        self, key: Key, answer: Reply[Any], reply: Reply[Any], ticket: Ticket
    ) -> None:
        with ticket:
            try:
                outcome = await answer.wait()
            except Refusal as refusal:
                outcome = refusal.with_traceback(None)
            await self._itself.tell(_Finished(key, outcome, reply))


async def run_registrar(
    started: Started[Ref[RegistrarMessage]], session: Ref[SessionMessage], fence: Fence
) -> None:
    with Mailbox[RegistrarMessage](MAILBOX) as mailbox:
        async with open_tasks() as tasks:
            registrar = _Registrar(mailbox.ref, session, fence, tasks)
            started(mailbox.ref)
            async for message in mailbox:
                try:
                    await registrar.take(message)
                except Refusal as refusal:
                    assert isinstance(message, Greet | Submit)
                    message.reply.refuse(refusal)
