"""How the SDK's messages reach an MCP server: over a process's pipes, or over HTTP.

The SDK could start a process itself. But craze's processes run in the sandbox, are recorded so that
another craze can end them, and are quoted with their last words when they die.
"""

import shlex
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import trio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from actors import open_tasks
from craze.agents.native.tools.environment import ToolEnvironment
from craze.errors import Failure
from craze.store.config_tables import McpCommand, McpServer, McpUrl
from craze.store.host_patterns import host_of_url
from craze.system.child import describe_exit, open_group
from craze.system.files import os_errors_as
from craze.system.http import proxy_for, system_certificates
from craze.system.redaction import RedactedStream
from craze.system.terminal_text import row_text
from craze.workspace.sandbox.network import HostDenied, Network, resolve
from protocol.lines import LineSplitter, LineTooLong
from protocol.text import KIB, MIB

MESSAGE_BYTES = 32 * MIB
_LAST_WORDS_SECONDS = 0.5
_CLOSED = (trio.BrokenResourceError, anyio.BrokenResourceError, anyio.ClosedResourceError)


def open_transport(
    server: McpServer, env: ToolEnvironment, on_fault: Callable[[str], None]
) -> AbstractAsyncContextManager[Any]:
    """The SDK's transport to a server. `on_fault` is told why the server has become useless."""
    if isinstance(server, McpCommand):
        return _over_pipes(server, env, on_fault)
    return _over_http(server, env, on_fault)


@asynccontextmanager
async def _over_pipes(
    server: McpCommand, env: ToolEnvironment, on_fault: Callable[[str], None]
) -> AsyncIterator[Any]:
    argv, variables = _command_line(server, env)
    to_sdk, received = anyio.create_memory_object_stream[SessionMessage | Exception]()
    to_send, from_sdk = anyio.create_memory_object_stream[SessionMessage]()
    pipe = subprocess.PIPE
    with os_errors_as(f"cannot run {server.command}"), to_sdk, received, to_send, from_sdk:
        async with (
            open_group(
                argv,
                cwd=env.workspace,
                env=env.variables() | variables,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                watcher=env.groups,
            ) as process,
            open_tasks() as tasks,
        ):
            tasks.start_soon(_Pipes(process, env, on_fault).serve, to_sdk, from_sdk)
            yield received, to_send


def _command_line(server: McpCommand, env: ToolEnvironment) -> tuple[list[str], dict[str, str]]:
    """The command line, and the variables to add.

    A variable such as `LD_PRELOAD` must not act on the programs that set the sandbox up. So each
    travels under another name, and gets its own inside.
    """
    argv = [server.command, *server.args]
    if not (env.sandbox and server.env):
        return env.confine(argv), dict(server.env)
    aliases = {f"CRAZE_MCP_VARIABLE_{n}": name for n, name in enumerate(server.env)}
    exports = "".join(f'export {shlex.quote(name)}="${alias}"; ' for alias, name in aliases.items())
    inside = ["/bin/sh", "-c", f'{exports}exec "$@"', "mcp", *argv]
    return env.confine(inside, keep=aliases), {a: server.env[name] for a, name in aliases.items()}


class _Pipes:
    def __init__(
        self, process: trio.Process, env: ToolEnvironment, on_fault: Callable[[str], None]
    ) -> None:
        self._process, self._env, self._on_fault = process, env, on_fault
        self._stderr = ""

    async def serve(
        self,
        to_sdk: ObjectSendStream[SessionMessage | Exception],
        from_sdk: ObjectReceiveStream[SessionMessage],
    ) -> None:
        """Carry messages until the process exits. Closing `to_sdk` fails the waiting requests."""
        with trio.CancelScope() as pipes:
            async with trio.open_nursery() as tasks:
                tasks.start_soon(self._read, to_sdk)
                tasks.start_soon(self._read_stderr)
                async with open_tasks() as writing:
                    writing.start_soon(self._write, from_sdk)
                    await self._process.wait()
                pipes.relative_deadline = _LAST_WORDS_SECONDS  # A grandchild may hold them open.
        last_words = row_text(self._stderr.strip().rpartition("\n")[2])
        ended = f"it ended with {describe_exit(await self._process.wait())}"
        self._on_fault(f"{ended}: {last_words}" if last_words else ended)
        await to_sdk.aclose()
        await from_sdk.aclose()

    async def _write(self, from_sdk: ObjectReceiveStream[SessionMessage]) -> None:
        assert self._process.stdin
        with suppress(*_CLOSED):
            async for sent in from_sdk:
                line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                await self._process.stdin.send_all(f"{line}\n".encode())

    async def _read(self, to_sdk: ObjectSendStream[SessionMessage | Exception]) -> None:
        assert self._process.stdout
        lines = LineSplitter(MESSAGE_BYTES)
        async for data in self._process.stdout:
            for line in lines.feed(data):
                if isinstance(line, LineTooLong):
                    self._on_fault("it sent a message of more than 32 MiB")
                    self._process.kill()
                    return
                with suppress(ValueError, *_CLOSED):  # Servers print banners.
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                    await to_sdk.send(SessionMessage(message))

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        redacted = RedactedStream(self._env.redactor)
        async for data in self._process.stderr:
            self._stderr = (self._stderr + redacted.feed(data.decode(errors="replace")))[-KIB:]


@asynccontextmanager
async def _over_http(
    server: McpUrl, env: ToolEnvironment, on_fault: Callable[[str], None]
) -> AsyncIterator[Any]:
    """Like craze's other requests, these use the system's certificates and the proxy variables."""
    address = await _checked_address(server.url, env.network) if env.network else ""

    async def note_refusal(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            on_fault(f"it refused the credentials (HTTP {response.status_code}); check its headers")

    def new_client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(server.headers),
            timeout=httpx2.Timeout(None, connect=30),
            trust_env=False,
            transport=_HttpTransport(proxy_for(server.url), address),
            event_hooks={"response": [note_refusal]},
        )

    if server.unknown.get("type") == "sse":
        async with sse_client(server.url, httpx_client_factory=new_client) as streams:
            yield streams
        return
    async with (
        new_client() as http,
        streamable_http_client(
            server.url, http_client=http, max_sse_event_size=MESSAGE_BYTES
        ) as streams,
    ):
        yield streams


async def _checked_address(url: str, network: Network) -> str:
    """Apply the sandbox's rules to a URL, and return the address to hold to. Raises `Failure`."""
    if (host := host_of_url(url)) is None:
        raise Failure("its url has no host")
    try:
        network.pattern_for(host)
        addresses = await trio.to_thread.run_sync(resolve, host, abandon_on_cancel=True)
        network.check_addresses(host, addresses)
    except HostDenied as denial:
        raise Failure(f"the sandbox may not reach {host}: {denial}") from None
    if host in network.hosts or proxy_for(url):
        return ""
    if not addresses:
        raise Failure("its name does not resolve")
    return str(min(addresses, key=lambda each: each.version))


class _HttpTransport(httpx2.AsyncHTTPTransport):
    """Connects to `address`, if there is one, so that a second lookup cannot lead elsewhere."""

    def __init__(self, proxy: str | None, address: str) -> None:
        super().__init__(verify=system_certificates(), proxy=proxy, trust_env=False)
        self._address = address

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._address:
            request = httpx2.Request(
                request.method,
                request.url.copy_with(host=self._address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
            )
        return await super().handle_async_request(request)
