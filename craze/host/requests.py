"""What one connection does with each request."""

import itertools
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeAlias

import trio

from actors import ActorGone, Reply, open_tasks
from craze import __version__
from craze.host.attachment import Attachment
from craze.host.command_dispatcher import HORIZON, ClientGreeting, Greet, Submit, closing
from craze.host.context import HostContext
from craze.host.row_watch import push_rows
from craze.host.side_questions import SideQuestions
from craze.server.write_queue import WriteQueue, reply_line
from craze.session.authority import GUARDED, authorize
from craze.session.caller import ConnectionCaller
from craze.session.messages import HandleCall
from protocol import jsonrpc
from protocol.control import queries
from protocol.control.calls import Empty, SessionCall
from protocol.control.commands import AnswerAsk, Cancel, SessionCommand, Stop
from protocol.control.errors import Refusal
from protocol.control.hello import Endpoint, EndpointCapabilities, Hello, Welcome
from protocol.control.requests import HOST_METHODS, HostCall, read_call, read_envelope
from protocol.control.workspace import PreviewRewind, RunCheck, ShowDiff
from protocol.jsonrpc import RequestId
from protocol.lines import LineTooLong

OPEN_REQUESTS = 16
_ALREADY_SENT = object()
_Work: TypeAlias = Callable[[], Awaitable[object]]


class Requests:
    """`take` does whatever must happen in line order, and leaves all waiting to a task."""

    def __init__(
        self,
        host: HostContext,
        peer: ConnectionCaller,
        outbox: WriteQueue,
        hang_up: Callable[[], None],
        owed: trio.Nursery,
        extras: trio.Nursery,
    ) -> None:
        self.greeting: ClientGreeting | None = None
        self.attachment: Attachment | None = None
        self._host, self._outbox, self._hang_up = host, outbox, hang_up
        self._peer, self._owed, self._extras = peer, owed, extras
        self._slots = trio.Semaphore(OPEN_REQUESTS)
        self._asides = SideQuestions(host.session.ref, outbox)
        self._attachment_numbers = itertools.count(1)
        self._is_watching = False

    async def take(self, line: bytes | LineTooLong) -> None:
        if isinstance(line, bytes) and not self.greeting and self._peer.take_introduction(line):
            return None
        await self._slots.acquire()
        request = read_envelope(line)
        if isinstance(request, jsonrpc.ErrorResponse):
            await self._outbox.put(jsonrpc.frame(request))
            return self._owed.start_soon(self._free_slot)
        try:
            call = read_call(request, HOST_METHODS, greeted=self.greeting is not None)
            if isinstance(call, SessionCall) and call.session_id != self._host.info.session_id:
                raise Refusal("unknown_session", "this host serves another session")
            if isinstance(call, GUARDED):
                await self._authorize(call)
            await self._begin(request.id, call)
        except Refusal as refusal:
            await self._answer_now(request.id, refusal)

    async def _authorize(self, call: HostCall) -> None:
        try:
            caller = self._peer.session_id()
        except Refusal:
            if isinstance(call, Cancel | Stop):  # A host in trouble can still be stopped.
                return
            raise
        ask = None
        if caller and isinstance(call, AnswerAsk):
            found = await _outcome_of(partial(self._query, queries.GetAsk(call.ask_id)))
            if isinstance(found, Refusal):
                raise found
            assert isinstance(found, queries.AskResult)
            ask = found.ask.body.ask
        authorize(call, caller, self._host.info.session_id, ask)

    async def _begin(self, request_id: RequestId, call: HostCall) -> None:
        def later(work: _Work, then: Callable[[], None] = lambda: None) -> None:
            self._owed.start_soon(self._answer, request_id, work, then)

        if isinstance(call, SessionCommand):
            assert self.greeting
            reply = Reply[Any]()
            await self._host.registrar.tell(Submit(reply, self.greeting.client_id, call))
            return later(partial(self._behind_barrier, reply.wait))
        match call:
            case Hello():
                await self._answer_now(request_id, await self._greet(call))
            case Stop():
                self._stop(request_id)
            case queries.Attach():
                later(partial(self._attach, self._new_attachment(), request_id, call))
            case queries.Detach():
                if (
                    self.attachment
                    and self.attachment.is_streaming
                    and self.attachment.name == call.subscription
                ):
                    self.attachment.end()
                await self._answer_now(request_id, Empty())
            case queries.CheckInbox():
                if self._host.attaches.raised:  # Whoever rang must find the next host.
                    raise closing()
                self._host.doorbell.publish(True)
                await self._answer_now(request_id, Empty())
            case queries.ListSessions():
                later(self._host.listing)
            case queries.WatchRow():
                later(partial(self._watch, request_id))
            case queries.AskAside():
                self._asides.reserve(call.aside_id)
                later(partial(self._asides.ask, call), partial(self._asides.release, call.aside_id))
            case queries.CancelAside():
                later(partial(self._asides.withdraw, call.aside_id))
            case ShowDiff() | PreviewRewind() | RunCheck():
                later(partial(self._about_files, call))
            case queries.Sync() | queries.RefreshModels():
                later(partial(self._behind_barrier, partial(self._query, call)))
            case _:
                later(partial(self._query, call))

    async def _answer(self, request_id: RequestId, work: _Work, then: Callable[[], None]) -> None:
        try:
            if (outcome := await _outcome_of(work)) is not _ALREADY_SENT:
                await self._outbox.put(reply_line(request_id, outcome))
        finally:
            then()
        await self._free_slot()

    async def _answer_now(self, request_id: RequestId, outcome: object) -> None:
        await self._outbox.put(reply_line(request_id, outcome))
        self._owed.start_soon(self._free_slot)

    async def _free_slot(self) -> None:
        await self._outbox.flush()
        self._slots.release()

    async def _behind_barrier(self, work: _Work) -> object:
        outcome = await _outcome_of(work)
        if self.attachment:
            await self.attachment.catch_up()
        return outcome

    async def _query(self, call: queries.SessionQuery) -> object:
        return await self._host.session.ref.ask(HandleCall, call, "")

    async def _about_files(self, call: ShowDiff | PreviewRewind | RunCheck) -> object:
        """A check can take hours, so a stop does not wait for it."""

        async def give_up() -> None:
            await self._host.session_closed.wait()
            raise Refusal("context", "the session ended meanwhile")

        async with open_tasks() as tasks:
            tasks.start_soon(give_up)
            result = await self._host.files.serve(call)
            return self._host.redactor.within(result) if isinstance(call, RunCheck) else result

    async def _greet(self, call: Hello) -> Welcome:
        if self.greeting:
            raise Refusal("bad_request", "this connection has already said hello")
        call.require_shared_protocol()
        with trio.CancelScope(shield=True):  # A client that is registered must be seen to leave.
            self.greeting = greeting = await self._host.registrar.ask(
                Greet, call.resume, self._hang_up
            )
        return Welcome(
            endpoint=Endpoint("host", self._host.info.host_id, __version__, os.getpid()),
            client_id=greeting.client_id,
            token=greeting.token,
            resumed=greeting.resumed,
            capabilities=EndpointCapabilities(snapshot=True, attach_when_now=True),
            retry_horizon=HORIZON,
        )

    def _stop(self, request_id: RequestId) -> None:
        if not self._host.info.capabilities.stop:
            raise Refusal(
                "stop_unsupported", "this session runs inside a craze terminal; close it there"
            )
        self._host.request_stop("session.stop")
        # With no `await` since the request, so the reply precedes every closing event.
        self._outbox.put_now(reply_line(request_id, Empty()))
        self._owed.start_soon(self._free_slot)

    def _new_attachment(self) -> Attachment:
        if self.attachment and not self.attachment.has_ended:
            raise Refusal("already_attached", "this connection is already attached")
        self.attachment = Attachment(
            f"s-{next(self._attachment_numbers)}", self._host, self._outbox
        )
        return self.attachment

    async def _attach(
        self, attachment: Attachment, request_id: RequestId, call: queries.Attach
    ) -> object:
        await attachment.open(request_id, call)
        self._owed.start_soon(attachment.stream)
        return _ALREADY_SENT

    async def _watch(self, request_id: RequestId) -> object:
        listing = await self._host.listing()
        await self._outbox.put(reply_line(request_id, listing))
        if not self._is_watching:
            self._is_watching = True
            self._extras.start_soon(push_rows, self._host, self._outbox, listing.sessions[0])
        return _ALREADY_SENT


async def _outcome_of(work: _Work) -> object:
    try:
        return await work() or Empty()
    except Refusal as refusal:
        return refusal
    except ActorGone:
        return closing()
