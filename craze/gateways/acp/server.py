"""The conversation with an editor: its requests are read here, and go to their sessions' actors.

No handler waits, so the editor's answers and cancels are always heard. The end of the input cancels
every actor, which only closes its connection: the sessions go on.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from actors import open_tasks
from craze import __version__
from craze.client.find import NoSession
from craze.errors import Failure, UsageError
from craze.gateways.acp.hosts import EditorHosts, ReachedHost
from craze.gateways.acp.link import EditorLink, refuse
from craze.gateways.acp.prompts import OpenPrompt
from craze.gateways.acp.session import EditorSession, SettingRequest, ShowSession
from craze.system.ids import shown_id
from craze.system.rpc_peer import Incoming, RpcPeer
from craze.system.terminal_text import row_text
from protocol import jsonrpc
from protocol.acp.calls import dig, dig_text
from protocol.acp.editor import EditorPrompt, SessionListQuery, SessionOpening, SessionPage
from protocol.acp.handshake import VERSION, Initialize
from protocol.acp.prompts import Cancel, Prompt
from protocol.acp.sessions import LoadSession, NewSession, SetMode, SetOption
from protocol.codec import DecodeError, from_json
from protocol.errors import ExpectedError
from protocol.jsonrpc import Request, RequestId
from protocol.lines import LineSplitter, LineTooLong
from protocol.text import MIB

_LINE_BYTES = 64 * MIB
_PAGE = 100
_FLUSH_SECONDS = 2


async def serve_editor(stream: trio.abc.Stream, hosts: EditorHosts) -> None:
    """Be an ACP agent on `stream`, until the editor closes either direction."""
    splitter = LineSplitter(_LINE_BYTES)
    async with open_tasks() as writing:
        async with open_tasks() as tasks:
            gateway = _Gateway(hosts, tasks)
            written = trio.Event()

            async def write() -> None:
                await gateway.peer.write_to(stream)
                written.set()
                tasks.cancel_scope.cancel()

            writing.start_soon(write)
            tasks.start_soon(_watch_for_stall, gateway.peer)
            while True:
                data = await stream.receive_some()
                for line in splitter.feed(data):
                    gateway.on_line(line)
                if not data:
                    break
        gateway.peer.finish_writing()
        with trio.move_on_after(_FLUSH_SECONDS):
            await written.wait()


async def _watch_for_stall(peer: RpcPeer) -> None:
    while not peer.is_stalled:  # noqa: ASYNC110
        await trio.sleep(1)
    raise Failure("the editor has stopped reading; its sessions go on")


class _Gateway:
    def __init__(self, hosts: EditorHosts, tasks: trio.Nursery) -> None:
        self.peer = RpcPeer(self._on_message, self._on_noise)
        self._hosts, self._tasks = hosts, tasks
        self._sessions: dict[str, EditorSession] = {}
        self._has_forms = False

    def on_line(self, line: bytes | LineTooLong) -> None:
        if isinstance(line, LineTooLong):
            why = f"a message may have at most {line.limit // MIB} MiB"
            self.peer.refuse(None, jsonrpc.INVALID_REQUEST, why)
        else:
            self.peer.receive_line(line)

    def _on_noise(self, line: bytes) -> None:
        """Refuse a line that is no JSON-RPC. A stray reply is ignored, or errors could loop."""
        try:
            jsonrpc.parse(line)
        except DecodeError as error:
            self.peer.refuse(None, jsonrpc.PARSE_ERROR, str(error))

    def _on_message(self, message: Incoming) -> None:
        if isinstance(message, Request):
            try:
                self._on_request(message.id, message.method, message.params)
            except (ExpectedError, DecodeError) as error:
                refuse(self.peer, message.id, error)
        elif message.method == Cancel.METHOD:
            with suppress(NoSession):
                self._session(dig_text(message.params, "sessionId")).cancel()

    def _on_request(self, request_id: RequestId, method: str, params: object) -> None:
        match method:
            case Initialize.METHOD:
                forms = dig(params, "clientCapabilities", "elicitation", "form")
                self._has_forms = forms is not None
                self.peer.respond(request_id, _greeting(is_local=self._hosts.machine.is_local))
            case NewSession.METHOD:
                opening = _opening(params)
                show = ShowSession(request_id, SessionOpening(opening.cwd, opening.mcp_servers))
                self._in_task(request_id, lambda: self._start(show))
            case LoadSession.METHOD:
                show = ShowSession(request_id, _opening(params))
                if not (session_id := show.opening.session_id):
                    raise UsageError("sessionId is missing")
                session = self._sessions.get(session_id) or self._open(session_id, show.opening)
                session.submit(show)
            case SessionListQuery.METHOD:
                query = from_json(SessionListQuery, params or {})
                self._in_task(request_id, lambda: self._list(request_id, query))
            case Prompt.METHOD:
                prompt = from_json(EditorPrompt, params)
                self._session(prompt.session_id).submit(OpenPrompt(request_id, prompt.prompt))
            case SetMode.METHOD:
                mode = from_json(SetMode, params)
                change = SettingRequest(request_id, "mode", mode.mode_id, wants_options=False)
                self._session(mode.session_id).submit(change)
            case SetOption.METHOD:
                option = from_json(SetOption, params)
                value = str(option.value).lower() if option.type == "boolean" else str(option.value)
                change = SettingRequest(request_id, option.config_id, value, wants_options=True)
                self._session(option.session_id).submit(change)
            case _:
                why = f"craze has no method {row_text(method, 64)}"
                self.peer.refuse(request_id, jsonrpc.METHOD_NOT_FOUND, why)

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise NoSession(f"session {shown_id(session_id)} is not open; load it first")
        return self._sessions[session_id]

    def _open(
        self, session_id: str, opening: SessionOpening, host: ReachedHost | None = None
    ) -> EditorSession:
        editor = EditorLink(self.peer, session_id, self._has_forms)
        self._sessions[session_id] = session = EditorSession(editor, self._hosts, opening)
        self._tasks.start_soon(session.run, host)
        return session

    def _in_task(self, request_id: RequestId, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await work()
            except ExpectedError as error:
                refuse(self.peer, request_id, error)

        self._tasks.start_soon(run)

    async def _start(self, show: ShowSession) -> None:
        host = await self._hosts.start(show.opening)
        self._open(host.address.session_id, show.opening, host).submit(show)

    async def _list(self, request_id: RequestId, query: SessionListQuery) -> None:
        """Reply with a page of sessions. A cursor is the id of the next page's first."""
        sessions = await self._hosts.listed(query.cwd and _checked_cwd(query.cwd))
        session_ids = [each.session_id for each in sessions]
        if query.cursor and query.cursor not in session_ids:
            raise UsageError("that cursor is not valid; list again from the start")
        start = session_ids.index(query.cursor) if query.cursor else 0
        end = start + _PAGE
        cursor = session_ids[end] if end < len(sessions) else ""
        self.peer.respond(request_id, SessionPage(tuple(sessions[start:end]), cursor))


def _opening(params: object) -> SessionOpening:
    opening = from_json(SessionOpening, params)
    _checked_cwd(opening.cwd)
    return opening


def _checked_cwd(cwd: str) -> str:
    if not cwd.startswith("/") or "\0" in cwd:
        raise UsageError("cwd must be an absolute path")
    return cwd


def _greeting(*, is_local: bool) -> object:
    return {
        "protocolVersion": VERSION,
        "agentInfo": {"name": "craze", "version": __version__},
        "authMethods": [],
        "agentCapabilities": {
            "loadSession": True,
            "promptCapabilities": {"image": is_local, "embeddedContext": True},
            "mcpCapabilities": {"http": is_local},
            # There is no `close`, which would oblige craze to cancel what other clients follow.
            "sessionCapabilities": {"list": {}},
        },
    }
