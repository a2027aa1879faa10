"""The memory that lets a command be sent again without running again."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeAlias, assert_never

import trio

from actors import Fence, FenceRaised, Mailbox, Ref, Reply, Started, Ticket, open_tasks
from craze.session.messages import HandleCall, SessionMessage, answer_with
from protocol.codec import encode
from protocol.control.calls import Command
from protocol.control.commands import SessionCommand
from protocol.control.errors import Refusal
from protocol.control.hello import Resume
from protocol.control.session_info import RetryHorizon
from protocol.frozen import frozen

MAX_RUNNING = 64
HORIZON = RetryHorizon()

Key: TypeAlias = tuple[str, int]
"""A client id and a command id."""


@frozen
class CommandReceipt:
    digest: bytes
    outcome: Any
    """The result, or the `Refusal`."""
    finished_at: float


def digest_of(call: Command[Any]) -> bytes:
    return hashlib.sha256(call.METHOD.encode() + encode(call)).digest()


class Receipts:
    def __init__(self) -> None:
        self._running: dict[Key, bytes] = {}
        self._finished: dict[Key, CommandReceipt] = {}  # Oldest first.
        self._highest_evicted: dict[str, int] = {}

    def find(self, key: Key, digest: bytes, now: float) -> CommandReceipt | None:
        """The earlier answer, or None if the command may run. Otherwise raises `Refusal`."""
        self._expire(now)
        receipt = self._finished.get(key)
        if (known := receipt.digest if receipt else self._running.get(key)) not in (None, digest):
            raise Refusal("bad_request", f"command {key[1]} was already sent, with other arguments")
        if receipt:
            return receipt
        if known:
            raise Refusal("in_progress", f"command {key[1]} is still running")
        if key[1] <= self._highest_evicted.get(key[0], 0):
            raise Refusal("unknown_command", f"command {key[1]} is too old to be sent again")
        if len(self._running) >= MAX_RUNNING:
            raise Refusal("busy", f"{MAX_RUNNING} commands are already running")
        return None

    def begin(self, key: Key, digest: bytes) -> None:
        self._running[key] = digest

    def finish(self, key: Key, outcome: object, now: float) -> None:
        digest = self._running.pop(key)
        if not (isinstance(outcome, Refusal) and outcome.nothing_ran):
            self._finished[key] = CommandReceipt(digest, outcome, now)
        self._expire(now)

    def forget(self, client_id: str) -> None:
        """For a client that can no longer resume."""
        self._highest_evicted.pop(client_id, None)

    def _expire(self, now: float) -> None:
        while self._finished:
            key, oldest = next(iter(self._finished.items()))
            if (
                len(self._finished) <= HORIZON.commands
                and now - oldest.finished_at <= HORIZON.age_ms / 1000
            ):
                return
            del self._finished[key]
            self._highest_evicted[key[0]] = max(key[1], self._highest_evicted.get(key[0], 0))


RESUMABLE_SECONDS = 20 * 60


@frozen
class ClientGreeting:
    client_id: str
    token: str = field(repr=False)
    resumed: bool


class Clients:
    def __init__(self) -> None:
        self._issued = 0
        self._id_of_token: dict[str, str] = {}
        self._hang_up: dict[str, Callable[[], None]] = {}  # By token, for those connected.
        self._left_at: dict[str, float] = {}  # By token, earliest first.

    def greet(self, resume: Resume | None, hang_up: Callable[[], None]) -> ClientGreeting:
        """`hang_up` closes this connection, and is called if another resumes its id."""
        owner = self._id_of_token.get(resume.token) if resume else None
        if resume and owner:
            if owner != resume.client_id:
                raise Refusal("bad_token", "that token is another client's")
            greeting = ClientGreeting(owner, resume.token, resumed=True)
            self._left_at.pop(resume.token, None)
            if earlier := self._hang_up.get(resume.token):
                earlier()
        else:
            self._issued += 1
            greeting = ClientGreeting(f"c-{self._issued}", os.urandom(16).hex(), resumed=False)
            self._id_of_token[greeting.token] = greeting.client_id
        self._hang_up[greeting.token] = hang_up
        return greeting

    def leave(self, token: str, hang_up: Callable[[], None], now: float) -> None:
        if self._hang_up.get(token) == hang_up:
            del self._hang_up[token]
            self._left_at[token] = now

    def retire(self, now: float) -> list[str]:
        """Forget the clients that have been away too long, and return their ids."""
        retired = []
        while self._left_at:
            token, left_at = next(iter(self._left_at.items()))
            if now - left_at < RESUMABLE_SECONDS:
                break
            del self._left_at[token]
            retired.append(self._id_of_token.pop(token))
        return retired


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


DispatcherMessage: TypeAlias = Greet | Leave | Submit | _Finished


def closing() -> Refusal:
    return Refusal("closing", "the host is closing")


class _Registrar:
    def __init__(
        self,
        itself: Ref[DispatcherMessage],
        session: Ref[SessionMessage],
        fence: Fence,
        tasks: trio.Nursery,
    ) -> None:
        self._itself, self._session, self._fence, self._tasks = itself, session, fence, tasks
        self._clients, self._receipts = Clients(), Receipts()

    async def take(self, message: DispatcherMessage) -> None:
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


async def run_dispatcher(
    started: Started[Ref[DispatcherMessage]], session: Ref[SessionMessage], fence: Fence
) -> None:
    with Mailbox[DispatcherMessage](MAILBOX) as mailbox:
        async with open_tasks() as tasks:
            registrar = _Registrar(mailbox.ref, session, fence, tasks)
            started(mailbox.ref)
            async for message in mailbox:
                try:
                    await registrar.take(message)
                except Refusal as refusal:
                    assert isinstance(message, Greet | Submit)
                    message.reply.refuse(refusal)
