"""Talking to a hub, on this machine or another: calls, and reaching a host through it."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar, cast

import trio

from craze import __version__
from craze.client.connection import Connection, ConnectionLost, open_connection
from craze.client.transport import Dialer, Unreachable
from craze.errors import NO_PROVIDER_ADVICE, Failure
from craze.system.ids import uuid7
from protocol import jsonrpc
from protocol.codec import DecodeError
from protocol.control import limits
from protocol.control.calls import Call
from protocol.control.environment import Environment
from protocol.control.errors import Refusal
from protocol.control.hello import (
    PROTOCOL,
    ClientName,
    Endpoint,
    EndpointCapabilities,
    Hello,
    Welcome,
)
from protocol.control.hub import (
    NO_DEFAULT_PROVIDER,
    Connect,
    Create,
    Created,
    GetCreateOptions,
    GetSavedResult,
    ListSaved,
    Reopen,
    Reopened,
)
from protocol.control.launch import WORKTREE_SETUP_SECONDS, LaunchSpec
from protocol.frozen import frozen
from protocol.lines import LineSplitter

R = TypeVar("R")
GREETING_SECONDS = 20
_ANSWER_SECONDS = 30.0
_START_SECONDS = 240


class CapabilityMissing(Failure):
    """The hub is of another version, and lacks what the call needs. Nothing was sent."""


class HubRefusal(Refusal):
    """A refusal, and which hub made it."""

    hub: Endpoint

    @property
    def advice(self) -> str:
        """The message, with what a person at a command line can do about it."""
        if str(self) == NO_DEFAULT_PROVIDER:
            return NO_PROVIDER_ADVICE
        if self.reason != "spawn_failed" or self.hub.craze_version == __version__:
            return str(self)
        return (
            f"{self}; the hub (pid {self.hub.pid}) runs craze {self.hub.craze_version} and this is "
            f"craze {__version__}: if craze was upgraded, stop that hub with kill {self.hub.pid} "
            "(no session ends) and run this again"
        )


@frozen
class Hub:
    """A connection to a hub, made by `open_hub`. The hub answers one call at a time."""

    connection: Connection
    welcome: Welcome

    async def call(self, call: Call[R], on_result: Callable[[R], None] | None = None) -> R:
        """Make a call. Raises `CapabilityMissing`, `HubRefusal`, or `Unreachable` on silence."""
        endpoint = self.welcome.endpoint
        if missing := _missing_ability(self.welcome.capabilities, call):
            raise CapabilityMissing(
                f"this hub (craze {endpoint.craze_version}) cannot {missing}; it exits once no "
                "session runs and no client is connected, or stop it now with "
                f"kill {endpoint.pid} (no session ends)"
            )
        if isinstance(call, Create) and not self.welcome.capabilities.name_from:
            call = cast(Call[R], replace(call, name_from=""))  # A name is no reason to refuse.
        seconds = _START_SECONDS if isinstance(call, Create | Reopen) else _ANSWER_SECONDS
        if isinstance(call, Create) and call.task:
            seconds += WORKTREE_SETUP_SECONDS
        elif isinstance(call, Create) and call.spec:
            seconds += call.spec.setup_seconds
        with trio.move_on_after(seconds):
            try:
                return await self.connection.call(call, on_result)
            except Refusal as refusal:
                signed = HubRefusal.from_error(refusal.to_error())
                assert isinstance(signed, HubRefusal)
                signed.hub = endpoint
                raise signed from None
        raise Unreachable(f"the hub did not answer in {seconds:g} s")


@asynccontextmanager
async def open_hub(
    dialer: Dialer,
    kind: str = "cli",
    on_notification: Callable[[jsonrpc.Notification], None] = lambda _: None,
) -> AsyncIterator[Hub]:
    """Connect and say `hello`, or raise `Unreachable`."""
    async with open_connection(dialer, on_notification) as connection:
        yield Hub(connection, await _greet(connection, kind))


async def ask_hub(dialer: Dialer, call: Call[R], kind: str = "cli") -> R:
    """One call on a connection of its own. Raises as `Hub.call` does."""
    async with open_hub(dialer, kind) as hub:
        return await hub.call(call)


def create_call(cwd: str, spec: LaunchSpec, title: str = "", prompt: str = "") -> Create:
    """Build a `session.create`. Only settings with no param of their own go into `spec`.

    An older hub, which lacks the capability `createSpec`, can then take the plain cases.
    """
    rest = replace(spec, provider="", model="", effort="", fast=None, permission_mode=None)
    return Create(
        cwd=cwd,
        prompt=prompt or None,
        provider=spec.provider or None,
        model=spec.model or None,
        effort=spec.effort or None,
        fast=spec.fast,
        permission_mode=spec.permission_mode,
        title=title or None,
        spec=None if rest == LaunchSpec() else rest,
    )


async def create_session(dialer: Dialer, call: Create, kind: str = "cli") -> Created:
    """Create exactly one session, even if the hub is replaced meanwhile."""
    return await _ask_or_retry(dialer, replace(call, request_id=call.request_id or uuid7()), kind)


async def reopen_session(
    dialer: Dialer, saved_id: str, kind: str = "cli", environment: Environment | None = None
) -> Reopened:
    return await _ask_or_retry(dialer, Reopen(saved_id, environment), kind)


async def _ask_or_retry(dialer: Dialer, call: Call[R], kind: str) -> R:
    """Ask a second time if the hub exits during the call, but not if it cannot be reached."""
    async with open_hub(dialer, kind) as hub:
        with suppress(ConnectionLost):
            try:
                return await hub.call(call)
            except Refusal as refusal:
                if refusal.reason != "closing":
                    raise
    return await ask_hub(dialer, call, kind)


async def _greet(connection: Connection, kind: str) -> Welcome:
    with trio.move_on_after(GREETING_SECONDS):
        try:
            welcome = await connection.hello(kind)
        except Refusal as refusal:
            raise Unreachable(str(refusal)) from None
        if welcome.endpoint.kind != "hub":
            raise Unreachable("what answered is not a hub")
        return welcome
    raise Unreachable(f"no answer in {GREETING_SECONDS} s")


def _missing_ability(capabilities: EndpointCapabilities, call: Call[Any]) -> str | None:
    """What `call` needs that the hub cannot do, as the end of the sentence "it cannot ..."."""
    match call:
        case Create() if not capabilities.session_create:
            return "create sessions"
        case Create(title=str()) if not capabilities.create_title:
            return "set a title at create"
        case Create() if call.spec and not capabilities.create_spec:
            return "start a session with those settings"
        case Create() if call.spec and call.spec.pool and not capabilities.pools:
            return "start a session in a pool"
        case Create(keep_default=True) if not capabilities.keep_default:
            return "start a session without changing the default provider"
        case Create() if call.task and not capabilities.create_task:
            return "hold a session back, or land it"
        case GetCreateOptions() if not capabilities.create_options:
            return "list what it can create"
        case ListSaved() if not capabilities.reopen:
            return "list saved sessions"
        case GetSavedResult() if not capabilities.saved_results:
            return "give an ended session's result"
        case Reopen() if not capabilities.reopen:
            return "reopen a saved session"
        case Create() | Reopen() | GetCreateOptions() if (
            call.environment is not None and not capabilities.caller_environment
        ):
            return "give a session its own environment"
    return None


REDIAL_SECONDS = 20
_REDIAL_PAUSE = 1


class SessionNotThere(Unreachable):
    """The hub was reached, and has no such session."""


def spliced_dialer(hub: Dialer, session_id: str) -> Dialer:
    """A dialer that reaches a host through its hub, for a client that cannot dial the host.

    The first dial fails at once. After one has worked, later ones keep trying for a while.
    """
    redial_seconds = 0

    @asynccontextmanager
    async def connect() -> AsyncIterator[trio.abc.Stream]:
        nonlocal redial_seconds
        give_up = trio.current_time() + redial_seconds
        async with AsyncExitStack() as stack:
            while True:
                try:
                    stream = await stack.enter_async_context(_splice(hub, session_id))
                    break
                except Unreachable as error:
                    if isinstance(error, SessionNotThere) or trio.current_time() >= give_up:
                        raise
                await trio.sleep(_REDIAL_PAUSE)
            redial_seconds = REDIAL_SECONDS
            yield stream

    return connect


@asynccontextmanager
async def _splice(hub: Dialer, session_id: str) -> AsyncIterator[trio.abc.Stream]:
    hello = Hello((PROTOCOL,), ClientName("cli", "craze", __version__))
    lines = [
        jsonrpc.frame(jsonrpc.Request(call.METHOD, call.METHOD, call))
        for call in (hello, Connect(session_id))
    ]
    async with hub() as stream:
        with trio.move_on_after(GREETING_SECONDS) as timer:
            try:
                await stream.send_all(b"".join(lines))
                await _await_splice(stream)
            except trio.BrokenResourceError:
                raise ConnectionLost("the connection broke") from None
        if timer.cancelled_caught:
            raise Unreachable(f"no answer in {GREETING_SECONDS} s")
        yield stream


async def _await_splice(stream: trio.abc.Stream) -> None:
    """Read up to the reply to the connect. A host is silent until greeted, so no more comes."""
    splitter = LineSplitter(limits.OUTBOUND_LINE)
    async for data in stream:
        for line in splitter.feed(data):
            with suppress(DecodeError):  # A login shell may print before the bridge starts.
                match jsonrpc.parse(line if isinstance(line, bytes) else b""):
                    case jsonrpc.Response(id=Connect.METHOD):
                        return
                    case jsonrpc.ErrorResponse(error=error):
                        gone = Refusal.from_error(error).code == "unknown_session"
                        raise (SessionNotThere if gone else Unreachable)(error.message)
    raise ConnectionLost("the connection closed")
