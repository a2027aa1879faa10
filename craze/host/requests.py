"""What one connection does with each request: check it, route it, and queue the reply.

The reply barrier. A client that gets the reply to a command must already have the events that the
command caused, or it would act on a stale view. Replies and events reach the write queue from
different tasks, so their order has to be enforced. The session publishes a command's events before
anyone sees its answer. The reply then waits, in `Attachment.catch_up`, until this connection's
attachment has queued everything that the session has published. Only this connection waits: the
session never does.
"""

import itertools
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import trio

from actors import ActorGone, Fence, Latest, Ref, Reply, move_on_when
from craze import __version__
from craze.host.attachment import Attachment
from craze.host.command_dispatcher import (
    HORIZON,
    ClientGreeting,
    CommandResult,
    DispatcherMessage,
    Greet,
    Submit,
    closing,
)
from craze.host.diff_and_check import DiffAndCheck
from craze.host.messages import HostMessage, HostState, RequestWake, StopIfNoTurn
from craze.host.row_watch import push_rows, read_listing
from craze.host.side_questions import SideQuestions
from craze.host.stop import BY_CLIENT, HOST_ONLY
from craze.server.write_queue import WriteQueue, reply_line
from craze.session.actor import SessionHandle
from craze.session.authority import GUARDED, ConnectionCaller, authorize
from protocol import jsonrpc
from protocol.control import queries
from protocol.control.calls import Empty, SessionCall
from protocol.control.commands import AnswerAsk, Cancel, SessionCommand, SetPermissions, Stop
from protocol.control.errors import Refusal
from protocol.control.hello import Endpoint, EndpointCapabilities, Hello, Welcome
from protocol.control.requests import HOST_METHODS, HostCall, read_call, read_envelope
from protocol.control.session_info import SessionInfo
from protocol.control.workspace import PreviewRewind, RunCheck, ShowDiff
from protocol.frozen import frozen
from protocol.jsonrpc import RequestId
from protocol.lines import LineTooLong

OPEN_REQUESTS = 16
"""With this many replies unwritten, the connection reads no further request."""
_ALREADY_SENT = object()
_Work: TypeAlias = Callable[[], Awaitable[object]]
"""Returns a request's result, or `_ALREADY_SENT` if it queued the reply itself."""


@frozen(kw_only=True)
class ConnectionRefs:
    """What a connection can reach. It owns none of it."""

    info: SessionInfo
    """As it was before the agent started: good for the ids and the host's own capabilities."""
    host: Ref[HostMessage]
    host_state: Latest[HostState]
    session: SessionHandle
    dispatcher: Ref[DispatcherMessage]
    attach_fence: Fence
    diff_and_check: DiffAndCheck
    request_stop: Callable[[str], None]
    session_closed: trio.Event


class Requests:
    """The requests of one connection, and the state that they leave: greeting and attachment."""

    def __init__(
        self,
        refs: ConnectionRefs,
        caller: ConnectionCaller,
        write_queue: WriteQueue,
        replies: trio.Nursery,
        background: trio.Nursery,
    ) -> None:
        self.greeting: ClientGreeting | None = None
        self.attachment: Attachment | None = None
        self._refs, self._caller, self._write_queue = refs, caller, write_queue
        self._replies, self._background = replies, background
        self._slots = trio.Semaphore(OPEN_REQUESTS)
        self._side_questions = SideQuestions(refs.session.ref, write_queue)
        self._attachment_numbers = itertools.count(1)
        self._is_pushing_rows = False
        self._is_watching = False

    async def handle(self, line: bytes | LineTooLong) -> None:
        """Do what must happen in the order of the lines, and leave any long wait to a task."""
        if isinstance(line, bytes) and not self.greeting and self._caller.take_introduction(line):
            return
        await self._slots.acquire()
        request = read_envelope(line)
        if isinstance(request, jsonrpc.ErrorResponse):
            await self._write_queue.put(jsonrpc.frame(request))
            self._replies.start_soon(self._free_slot)
            return
        try:
            call = read_call(request, HOST_METHODS, greeted=self.greeting is not None)
            if isinstance(call, SessionCall) and call.session_id != self._refs.info.session_id:
                raise Refusal("unknown_session", "this host serves another session")
            if isinstance(call, GUARDED):
                await self._authorize(call)
            await self._route(request.id, call)
        except Refusal as refusal:
            await self._reply_now(request.id, refusal)
        except ActorGone:
            await self._reply_now(request.id, closing())

    async def _authorize(self, call: HostCall) -> None:
        """Refuse a call that comes from another session and goes beyond that session's rights."""
        try:
            caller = self._caller.session_id()
        except Refusal:
            if isinstance(call, Cancel | Stop):  # A host that cannot tell can still be stopped.
                return
            raise
        ask = None
        if caller and isinstance(call, AnswerAsk):
            ask = (await self._refs.session.call(queries.GetAsk(call.ask_id))).ask.body.ask
        authorize(call, caller, self._refs.info.session_id, ask)

    async def _route(self, request_id: RequestId, call: HostCall) -> None:
        def reply_later(work: _Work, then: Callable[[], None] = lambda: None) -> None:
            self._replies.start_soon(self._reply_when_done, request_id, work, then)

        refs, questions = self._refs, self._side_questions
        if isinstance(call, SessionCommand):
            assert self.greeting
            reply = Reply[CommandResult]()
            caller = self._caller.session_id() if isinstance(call, SetPermissions) else ""
            await refs.dispatcher.tell(Submit(reply, self.greeting.client_id, call, caller))
            reply_later(partial(self._behind_barrier, reply.wait))
            return
        match call:
            case Hello():
                await self._reply_now(request_id, await self._greet(call))
            case Stop():
                await self._stop(request_id, call)
            case queries.Attach():
                with suppress(Refusal):  # Later, the host may have no descriptor to find out with.
                    self._caller.session_id()
                reply_later(partial(self._attach, self._new_attachment(), request_id, call))
            case queries.Detach():
                self._detach(call.subscription)
                await self._reply_now(request_id, Empty())
            case queries.CheckInbox():
                await refs.host.ask(RequestWake)
                await self._reply_now(request_id, Empty())
            case queries.ListSessions():
                reply_later(partial(read_listing, refs.info, refs.session, refs.host_state))
            case queries.WatchRow():
                reply_later(partial(self._watch_row, request_id))
            case queries.AskAside():
                questions.reserve(call.aside_id)
                reply_later(partial(questions.ask, call), partial(questions.release, call.aside_id))
            case queries.CancelAside():
                reply_later(partial(questions.withdraw, call.aside_id))
            case ShowDiff() | PreviewRewind() | RunCheck():
                reply_later(partial(self._diff_or_check, call))
            case queries.Sync() | queries.RefreshModels():
                reply_later(partial(self._behind_barrier, partial(self._query, call)))
            case _:
                reply_later(partial(self._query, call))

    async def _reply_when_done(
        self, request_id: RequestId, work: _Work, then: Callable[[], None]
    ) -> None:
        try:
            if (outcome := await _outcome_of(work)) is not _ALREADY_SENT:
                await self._write_queue.put(reply_line(request_id, outcome))
        finally:
            then()
        await self._free_slot()

    async def _reply_now(self, request_id: RequestId, outcome: object) -> None:
        await self._write_queue.put(reply_line(request_id, outcome))
        self._replies.start_soon(self._free_slot)

    async def _free_slot(self) -> None:
        await self._write_queue.flush()
        self._slots.release()

    async def _behind_barrier(self, work: _Work) -> object:
        outcome = await _outcome_of(work)
        if self.attachment:
            await self.attachment.catch_up()
        return outcome

    async def _query(self, call: SessionCall[object]) -> object:
        return await self._refs.session.call(call)

    async def _diff_or_check(self, call: ShowDiff | PreviewRewind | RunCheck) -> object:
        """Serve a diff or a check. A stop does not wait for it, since a check can take hours."""
        async with move_on_when(self._refs.session_closed.wait):
            return await self._refs.diff_and_check.serve(call)
        raise Refusal("context", "the session ended meanwhile")

    async def _greet(self, call: Hello) -> Welcome:
        if self.greeting:
            raise Refusal("bad_request", "this connection has already said hello")
        call.require_shared_protocol()
        self._is_watching = call.client.is_watching
        # Shielded: once the dispatcher knows the client, we need the token to say that it left.
        with trio.CancelScope(shield=True):
            self.greeting = greeting = await self._refs.dispatcher.ask(
                Greet, call.resume, self._background.cancel_scope
            )
        return Welcome(
            endpoint=Endpoint("host", self._refs.info.host_id, __version__, os.getpid()),
            client_id=greeting.client_id,
            token=greeting.token,
            resumed=greeting.resumed,
            capabilities=EndpointCapabilities(snapshot=True, attach_when_now=True),
            retry_horizon=HORIZON,
        )

    async def _stop(self, request_id: RequestId, call: Stop) -> None:
        if not self._refs.info.capabilities.stop:
            raise Refusal(
                "stop_unsupported", "this session runs inside a craze terminal; close it there"
            )
        cause = HOST_ONLY if call.keep_turn else BY_CLIENT
        if call.if_idle:
            await self._refs.host.ask(StopIfNoTurn, cause)
        self._refs.request_stop(cause)
        # There is no `await` between these two, so the reply precedes every closing event.
        self._write_queue.put_now(reply_line(request_id, Empty()))
        self._replies.start_soon(self._free_slot)

    def _new_attachment(self) -> Attachment:
        if self.attachment and not self.attachment.has_ended:
            raise Refusal("already_attached", "this connection is already attached")
        name, refs = f"s-{next(self._attachment_numbers)}", self._refs
        presence = refs.host_state if refs.info.capabilities.presence else None
        self.attachment = Attachment(
            name, refs.host, refs.session, refs.attach_fence, presence, self._write_queue
        )
        return self.attachment

    async def _attach(
        self, attachment: Attachment, request_id: RequestId, call: queries.Attach
    ) -> object:
        await attachment.open(request_id, call, is_watching=self._is_watching)
        self._replies.start_soon(attachment.stream)
        return _ALREADY_SENT

    def _detach(self, name: str) -> None:
        if self.attachment and self.attachment.is_streaming and self.attachment.name == name:
            self.attachment.end()

    async def _watch_row(self, request_id: RequestId) -> object:
        info, session, state = self._refs.info, self._refs.session, self._refs.host_state
        listing = await read_listing(info, session, state)
        await self._write_queue.put(reply_line(request_id, listing))
        if not self._is_pushing_rows:
            self._is_pushing_rows = True
            (row,) = listing.sessions
            self._background.start_soon(push_rows, info, session, state, self._write_queue, row)
        return _ALREADY_SENT


async def _outcome_of(work: _Work) -> object:
    """The result of `work`, or the `Refusal` to send in its place."""
    try:
        return await work() or Empty()
    except Refusal as refusal:
        return refusal
    except ActorGone:
        return closing()
