"""One run of an MCP server: its process, and JSON-RPC over its pipes."""

import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import TypeVar

import trio

from actors import Reply, open_tasks
from craze.agents.native.tools.environment import ToolEnvironment
from craze.errors import Failure
from craze.store.config_tables import McpCommand
from craze.system.child import describe_exit, open_group
from craze.system.files import os_error_text
from craze.system.redaction import RedactedStream
from craze.system.terminal_text import row_text
from protocol import jsonrpc
from protocol.codec import DecodeError, from_json
from protocol.lenient_parse import parse_or_salvage
from protocol.lines import LineSplitter, LineTooLong
from protocol.text import KIB, MIB

T = TypeVar("T")
LINE_BYTES = 32 * MIB
_LAST_WORDS_SECONDS = 0.5


class McpConnection:
    def __init__(self, process: trio.Process, place: ToolEnvironment) -> None:
        self.ended = trio.Event()
        self._process, self._place = process, place
        # When this is full a request waits, and anything else is dropped.
        self._post, self._outgoing = trio.open_memory_channel[jsonrpc.Message](64)
        self._waiting: dict[object, Reply[object]] = {}
        self._ids = count(1)
        self._stderr = ""
        self._ending = ""

    async def request(self, kind: type[T], method: str, params: object) -> T:
        """The result, or `Failure`. Cancelling this tells the server."""
        if self._ending:
            raise Failure(self._ending)
        request_id = next(self._ids)
        reply = self._waiting[request_id] = Reply[object]()
        try:
            await self._post.send(jsonrpc.Request(request_id, method, params))
            return from_json(kind, await reply.wait())
        except DecodeError as error:
            raise Failure(f"its reply to {method} is malformed: {error}") from None
        finally:
            del self._waiting[request_id]
            if not reply.answered:
                self.notify("notifications/cancelled", {"requestId": request_id})

    def notify(self, method: str, params: object) -> None:
        self._offer(jsonrpc.Notification(method, params))

    async def serve(self) -> None:
        """Carry messages until the process exits, then fail whatever waits."""
        with trio.CancelScope() as pipes:
            async with trio.open_nursery() as tasks:
                tasks.start_soon(self._read)
                tasks.start_soon(self._read_stderr)
                async with open_tasks() as writing:
                    writing.start_soon(self._write)
                    await self._process.wait()
                pipes.relative_deadline = _LAST_WORDS_SECONDS  # A grandchild may hold them open.
        last_words = row_text(self._stderr.strip().rpartition("\n")[2])
        ended = f"it ended with {describe_exit(await self._process.wait())}"
        self._ending = f"{ended}: {last_words}" if last_words else ended
        self._fail_all(self._ending)
        self.ended.set()

    async def _write(self) -> None:
        assert self._process.stdin
        with suppress(trio.BrokenResourceError):
            async for message in self._outgoing:
                await self._process.stdin.send_all(jsonrpc.frame(message))

    async def _read(self) -> None:
        assert self._process.stdout
        lines = LineSplitter(LINE_BYTES)
        async for data in self._process.stdout:
            for line in lines.feed(data):
                if isinstance(line, LineTooLong):
                    self._fail_all("it sent a message of more than 32 MiB")
                    continue
                with suppress(DecodeError):  # A banner, or a stray print.
                    self._take(parse_or_salvage(line))

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        redacted = RedactedStream(self._place.redactor)
        async for data in self._process.stderr:
            self._stderr = (self._stderr + redacted.feed(data.decode(errors="replace")))[-KIB:]

    def _take(self, message: jsonrpc.Message) -> None:
        match message:
            case jsonrpc.Response(request_id, result) if request_id in self._waiting:
                self._waiting[request_id].send(result)
            case jsonrpc.ErrorResponse(failed_id, error) if failed_id in self._waiting:
                self._waiting[failed_id].refuse(Failure(error.message))
            case jsonrpc.Request(request_id, "ping"):
                self._offer(jsonrpc.Response(request_id, {}))
            case jsonrpc.Request(request_id):
                unknown = jsonrpc.ErrorObject(jsonrpc.METHOD_NOT_FOUND, "method not found")
                self._offer(jsonrpc.ErrorResponse(request_id, unknown))

    def _offer(self, message: jsonrpc.Message) -> None:
        with suppress(trio.WouldBlock):
            self._post.send_nowait(message)

    def _fail_all(self, why: str) -> None:
        for reply in self._waiting.values():
            reply.refuse(Failure(why))


@asynccontextmanager
async def open_connection(
    server: McpCommand, place: ToolEnvironment
) -> AsyncIterator[McpConnection]:
    """Raises `Failure` if the command cannot be run."""
    try:
        async with open_group(
            place.confine([server.command, *server.args], keep=server.env),
            cwd=place.workspace,
            env=place.environment() | dict(server.env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            watcher=place.groups,
        ) as process:
            yield McpConnection(process, place)
    except OSError as error:
        raise Failure(f"cannot run {server.command}: {os_error_text(error)}") from None
