"""One run of an MCP server: its process, and JSON-RPC over its pipes."""

import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

import trio

from actors import Reply, open_tasks
from craze.agents.native.tools.environment import ToolEnvironment
from craze.errors import Failure
from craze.store.config_tables import McpCommand
from craze.system.child import describe_exit, open_group
from craze.system.files import os_error_text
from craze.system.redaction import RedactedStream
from craze.system.rpc_peer import Incoming, RpcPeer
from craze.system.terminal_text import row_text
from protocol import jsonrpc
from protocol.codec import DecodeError, from_json
from protocol.lines import LineSplitter, LineTooLong
from protocol.text import KIB, MIB

T = TypeVar("T")
LINE_BYTES = 32 * MIB
_LAST_WORDS_SECONDS = 0.5


class McpConnection:
    def __init__(self, process: trio.Process, env: ToolEnvironment) -> None:
        self.ended = trio.Event()
        self._process, self._env = process, env
        self._peer = RpcPeer(self._on_message, on_noise=lambda _: None)  # Servers print banners.
        self._stderr = ""
        self._ending = ""

    async def request(self, kind: type[T], method: str, params: object) -> T:
        """Return a request's result as `kind`, or raise `Failure`.

        A cancel is passed to the server.
        """
        if self._ending:
            raise Failure(self._ending)
        reply = Reply[jsonrpc.Response | jsonrpc.ErrorResponse]()
        request_id = self._peer.request(method, params, reply.send)
        try:
            response = await reply.wait()
        finally:
            if self._peer.forget(request_id):
                self.notify("notifications/cancelled", {"requestId": request_id})
        if isinstance(response, jsonrpc.ErrorResponse):
            raise Failure(response.error.message)
        try:
            return from_json(kind, response.result)
        except DecodeError as error:
            raise Failure(f"its reply to {method} is malformed: {error}") from None

    def notify(self, method: str, params: object) -> None:
        self._peer.notify(method, params)

    async def serve(self) -> None:
        """Carry messages until the process exits, and then fail the requests that are waiting."""
        assert self._process.stdin
        with trio.CancelScope() as pipes:
            async with trio.open_nursery() as tasks:
                tasks.start_soon(self._read)
                tasks.start_soon(self._read_stderr)
                async with open_tasks() as writing:
                    writing.start_soon(self._peer.write_to, self._process.stdin)
                    await self._process.wait()
                pipes.relative_deadline = _LAST_WORDS_SECONDS  # A grandchild may hold them open.
        last_words = row_text(self._stderr.strip().rpartition("\n")[2])
        ended = f"it ended with {describe_exit(await self._process.wait())}"
        self._ending = f"{ended}: {last_words}" if last_words else ended
        self._peer.fail_awaited(self._ending)
        self.ended.set()

    async def _read(self) -> None:
        assert self._process.stdout
        lines = LineSplitter(LINE_BYTES)
        async for data in self._process.stdout:
            for line in lines.feed(data):
                if isinstance(line, LineTooLong):
                    self._peer.fail_awaited("it sent a message of more than 32 MiB")
                else:
                    self._peer.receive_line(line)
            if self._peer.is_stalled:
                self._peer.fail_awaited("it has stopped reading its input")
                self._process.kill()
                return

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        redacted = RedactedStream(self._env.redactor)
        async for data in self._process.stderr:
            self._stderr = (self._stderr + redacted.feed(data.decode(errors="replace")))[-KIB:]

    def _on_message(self, message: Incoming) -> None:
        """Answer a server's ping. craze offers it no other method, and ignores notifications."""
        match message:
            case jsonrpc.Request(request_id, "ping"):
                self._peer.respond(request_id, {})
            case jsonrpc.Request(request_id):
                self._peer.refuse(request_id, jsonrpc.METHOD_NOT_FOUND, "method not found")


@asynccontextmanager
async def open_connection(server: McpCommand, env: ToolEnvironment) -> AsyncIterator[McpConnection]:
    """Start a server's process for the length of the block. Raises `Failure` if it cannot run."""
    try:
        async with open_group(
            env.confine([server.command, *server.args], keep=server.env),
            cwd=env.workspace,
            env=env.variables() | dict(server.env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            watcher=env.groups,
        ) as process:
            yield McpConnection(process, env)
    except OSError as error:
        raise Failure(f"cannot run {server.command}: {os_error_text(error)}") from None
