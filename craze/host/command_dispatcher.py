"""The command dispatcher: the actor that runs each client's command at most once.

A client that loses its connection cannot know whether its command ran. So it connects again,
resumes its client id with a token, and sends the command again under the same command id. The
dispatcher keeps a receipt of each finished command, and answers a repeat from that. It waits for
an admitted command in a task of its own, so that losing a connection never cancels one.
"""

import hashlib
import os
from dataclasses import field
from typing import NamedTuple, TypeAlias, assert_never

import trio

from actors import Fence, FenceRaised, Mailbox, Ref, Reply, Started, Ticket, open_tasks
from craze.session.messages import HandleCall, SessionMessage, answer_with
from protocol.codec import encode
from protocol.control.calls import Empty
from protocol.control.commands import (
    CancelResult,
    Cleared,
    PromptResult,
    RowResult,
    SessionCommand,
    SetResult,
)
from protocol.control.errors import Refusal
from protocol.control.hello import Resume
from protocol.control.session_info import RetryHorizon
from protocol.control.workspace import Rewound
from protocol.frozen import frozen

MAILBOX = 16
MAX_RUNNING = 64
RESUMABLE_SECONDS = 20 * 60
HORIZON = RetryHorizon()
"""How many receipts are kept, and for how long."""

CommandResult: TypeAlias = (
    PromptResult | CancelResult | RowResult | Cleared | SetResult | Rewound | Empty
)
"""mypy rejects the `HandleCall` below if a command's result is missing here."""


class CommandKey(NamedTuple):
    client_id: str
    command_id: int


@frozen
class ClientGreeting:
    client_id: str
    token: str = field(repr=False)
    resumed: bool


@frozen
class Greet:
    """Give a new connection a client id, or let it resume an earlier one."""

    reply: Reply[ClientGreeting]
    resume: Resume | None
    connection: trio.CancelScope
    """The dispatcher cancels this if another connection resumes the same client."""


@frozen
class Leave:
    token: str
    connection: trio.CancelScope


@frozen
class Submit:
    reply: Reply[CommandResult]
    client_id: str
    call: SessionCommand
    caller: str = ""


@frozen
class _Finished:
    key: CommandKey
    outcome: CommandResult | Refusal
    reply: Reply[CommandResult]


DispatcherMessage: TypeAlias = Greet | Leave | Submit | _Finished


def closing() -> Refusal:
    return Refusal("closing", "the host is closing")


async def run_dispatcher(
    started: Started[Ref[DispatcherMessage]], session: Ref[SessionMessage], fence: Fence
) -> None:
    with Mailbox[DispatcherMessage](MAILBOX) as mailbox:
        async with open_tasks() as tasks:
            dispatcher = _Dispatcher(mailbox.ref, session, fence, tasks)
            started(mailbox.ref)
            async for message in mailbox:
                try:
                    await dispatcher.handle(message)
                except Refusal as refusal:
                    assert isinstance(message, Greet | Submit)
                    message.reply.refuse(refusal)


class _Dispatcher:
    def __init__(
        self,
        itself: Ref[DispatcherMessage],
        session: Ref[SessionMessage],
        fence: Fence,
        tasks: trio.Nursery,
    ) -> None:
        self._itself, self._session, self._fence, self._tasks = itself, session, fence, tasks
        self._clients, self._receipts = _Clients(), Receipts()

    async def handle(self, message: DispatcherMessage) -> None:
        now = trio.current_time()
        match message:
            case Greet(reply, resume, connection):
                for client_id in self._clients.expire(now):
                    self._receipts.forget(client_id)
                reply.send(self._clients.greet(resume, connection))
            case Leave(token, connection):
                self._clients.leave(token, connection, now)
            case Submit():
                await self._submit(message, now)
            case _Finished(key, outcome, reply):
                self._receipts.finish(key, outcome, now)
                answer_with(reply, outcome)
            case _:
                assert_never(message)

    async def _submit(self, message: Submit, now: float) -> None:
        call = message.call
        key = CommandKey(message.client_id, int(call.command_id))
        digest = hashlib.sha256(call.METHOD.encode() + encode(call)).digest()
        # A repeat is answered before the fence: `closing` would say that it never ran.
        if receipt := self._receipts.find(key, digest, now):
            answer_with(message.reply, receipt.outcome)
            return
        try:
            ticket = await self._fence.admit()
        except FenceRaised:
            raise closing() from None
        self._receipts.begin(key, digest)
        answer = Reply[CommandResult]()
        cause = f"{message.client_id}/{call.command_id}"
        await self._session.tell(HandleCall(answer, call, cause, message.caller))
        self._tasks.start_soon(self._await_answer, key, answer, message.reply, ticket)

    async def _await_answer(
        self,
        key: CommandKey,
        answer: Reply[CommandResult],
        reply: Reply[CommandResult],
        ticket: Ticket,
    ) -> None:
        outcome: CommandResult | Refusal
        with ticket:
            try:
                outcome = await answer.wait()
            except Refusal as refusal:
                outcome = refusal.with_traceback(None)  # A receipt must not keep frames alive.
            await self._itself.tell(_Finished(key, outcome, reply))


class _Clients:
    """Client ids, and the tokens with which a new connection resumes one."""

    def __init__(self) -> None:
        self._issued = 0
        self._id_of_token: dict[str, str] = {}
        self._connections: dict[str, trio.CancelScope] = {}  # By token.
        self._left_at: dict[str, float] = {}  # By token, earliest first.

    def greet(self, resume: Resume | None, connection: trio.CancelScope) -> ClientGreeting:
        owner = self._id_of_token.get(resume.token) if resume else None
        if resume and owner:
            if owner != resume.client_id:
                raise Refusal("bad_token", "that token is another client's")
            greeting = ClientGreeting(owner, resume.token, resumed=True)
            self._left_at.pop(resume.token, None)
            if earlier := self._connections.get(resume.token):
                earlier.cancel()
        else:
            self._issued += 1
            greeting = ClientGreeting(f"c-{self._issued}", os.urandom(16).hex(), resumed=False)
            self._id_of_token[greeting.token] = greeting.client_id
        self._connections[greeting.token] = connection
        return greeting

    def leave(self, token: str, connection: trio.CancelScope, now: float) -> None:
        """Start the client's time to resume, unless another connection has already resumed it."""
        if self._connections.get(token) is connection:
            del self._connections[token]
            self._left_at[token] = now

    def expire(self, now: float) -> list[str]:
        """Forget the clients that have been away too long, and return their ids."""
        expired = []
        while self._left_at:
            token, left_at = next(iter(self._left_at.items()))
            if now - left_at < RESUMABLE_SECONDS:
                break
            del self._left_at[token]
            expired.append(self._id_of_token.pop(token))
        return expired


@frozen
class CommandReceipt:
    digest: bytes
    """A hash of the command, which shows whether a repeat is really the same one."""
    outcome: CommandResult | Refusal
    finished_at: float


class Receipts:
    """Which commands are running, and how the recent ones ended. It does no I/O."""

    def __init__(self) -> None:
        self._running: dict[CommandKey, bytes] = {}
        self._finished: dict[CommandKey, CommandReceipt] = {}  # Oldest first.
        self._highest_evicted: dict[str, int] = {}  # A command id, by client id.

    def find(self, key: CommandKey, digest: bytes, now: float) -> CommandReceipt | None:
        """The earlier answer, or None if the command may run. Otherwise raises `Refusal`."""
        self._expire(now)
        client_id, number = key
        receipt = self._finished.get(key)
        known_digest = receipt.digest if receipt else self._running.get(key)
        if known_digest not in (None, digest):
            raise Refusal("bad_request", f"command {number} was already sent, with other arguments")
        if receipt:
            return receipt
        if key in self._running:
            raise Refusal("in_progress", f"command {number} is still running")
        if number <= self._highest_evicted.get(client_id, 0):
            raise Refusal("unknown_command", f"command {number} is too old to be sent again")
        if len(self._running) >= MAX_RUNNING:
            raise Refusal("busy", f"{MAX_RUNNING} commands are already running")
        return None

    def begin(self, key: CommandKey, digest: bytes) -> None:
        self._running[key] = digest

    def finish(self, key: CommandKey, outcome: CommandResult | Refusal, now: float) -> None:
        """Keep a receipt, unless nothing ran: such a command may be tried again."""
        digest = self._running.pop(key)
        if not (isinstance(outcome, Refusal) and outcome.nothing_ran):
            self._finished[key] = CommandReceipt(digest, outcome, now)
        self._expire(now)

    def forget(self, client_id: str) -> None:
        """Drop what is kept for a client that can no longer resume."""
        self._highest_evicted.pop(client_id, None)

    def _expire(self, now: float) -> None:
        while self._finished:
            key, oldest = next(iter(self._finished.items()))
            is_recent = now - oldest.finished_at <= HORIZON.age_ms / 1000
            if is_recent and len(self._finished) <= HORIZON.commands:
                return
            del self._finished[key]
            client_id, number = key
            self._highest_evicted[client_id] = max(number, self._highest_evicted.get(client_id, 0))
