"""What the native agent's tools reach: commands, MCP servers and web sites, all of them models."""

import json
import re
from contextlib import asynccontextmanager, closing, suppress

import trio

from tests.simulation.tcp import OWN_ADDRESS, connected_ends, read_head, refused

PAGE_BYTES = 2000
"""The limit of `webfetch` here. At its real size, a page would cost too much."""
MCP_HOST = "mcp.test"
_PUBLIC, _PRIVATE = ["100.128.0.1", "100.128.0.2"], ["10.0.0.1", "127.0.0.1", OWN_ADDRESS]
_GONE = (trio.BrokenResourceError, trio.ClosedResourceError)
_TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("one", "two")]


class Process:
    def __init__(self):
        (self.stdin, self.input), (self.stdout, self.output) = connected_ends(), connected_ends()
        self.stderr, self._errors = connected_ends()
        self.life, self._ended, self._status = trio.CancelScope(), trio.Event(), None

    def kill(self, status=-9):
        if not self._ended.is_set():
            self._status = status
            self._ended.set()
            self.life.cancel()
            for pipe in (self.input, self.output, self._errors):
                pipe.close()

    async def wait(self):
        await self._ended.wait()
        return self._status


class Outside:
    def __init__(self, rng, ledger, tasks):
        self._rng, self._ledger, self._tasks = rng, ledger, tasks
        self.processes, self.streams, self._mcp_session = [], [], "first"

    @asynccontextmanager
    async def open_group(self, argv, cwd, **_):
        await trio.lowlevel.checkpoint()
        self.processes.append(process := Process())
        if argv == ["server"]:
            self._tasks.start_soon(self._serve_pipes, process)
        else:
            scope = argv[-1], "sub" if cwd.name == "sub" else ""
            call = next(call for call in self._ledger.step.calls if call.scope == scope)
            self._ledger.ran(call)
            self._tasks.start_soon(self._run_command, process, call)
        try:
            yield process
        finally:
            process.kill()
            self.processes.remove(process)

    def look_up(self, _name, _port):
        """Each lookup has a new answer, which may be a private address."""
        rng = self._rng
        found = rng.sample(_PUBLIC, rng.choice([0, *[1, 2] * 8]))
        found += rng.sample(_PRIVATE, rng.chance(0.08))
        return rng.sample(found, len(found))

    async def dial(self, host, _port):
        self._ledger.expect(host in (MCP_HOST, *_PUBLIC), "an unchecked address was reached")
        began = trio.current_time()
        await self._rng.pause()
        if self._rng.chance(0.03):
            if host == MCP_HOST:
                self._mcp_is_down(1)
            raise refused()
        near, far = connected_ends()
        self.streams.append(near)
        self._tasks.start_soon(self._serve_http, far, host == MCP_HOST, began)
        return near

    async def _run_command(self, process, call):
        with process.life:
            await trio.sleep(self._rng.choice([0, 0, 0, 1, 2, 60]))
            call.answer = f"Exit code {(status := self._rng.randint(1, 99))}."
            process.kill(status)

    def _mcp_is_down(self, seconds):
        until = trio.current_time() + seconds
        self._ledger.mcp_is_down_until = max(self._ledger.mcp_is_down_until, until)

    async def _mcp_reply(self, message):
        """The reply to a request, or None if the server dies over it, before or after the work."""
        rng, result = self._rng, {"tools": _TOOLS}
        is_call = message["method"] == "tools/call"
        await rng.pause()
        if rng.chance(0.1 if is_call else 0.02):
            self._mcp_is_down(700)
            await trio.sleep(700)
        if message["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "it", "version": "1"}}
            result = {"protocolVersion": "2025-06-18", **about}
        if is_dead := rng.chance(0.15 if is_call else 0.03):
            self._mcp_is_down(1)
        if is_call and not (is_dead and rng.chance(0.5)):
            self._ledger.ran(call := self._ledger.calls[message["params"]["arguments"]["tag"]])
            call.answer = f"did {call.tag}."
            result = {"content": [{"type": "text", "text": call.answer}]}
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return None if is_dead else json.dumps(reply).encode()

    async def _serve_pipes(self, process):
        unread = b""
        with process.life, suppress(*_GONE):
            async for data in process.input:
                *lines, unread = (unread + data).split(b"\n")
                for message in (each for each in map(json.loads, lines) if "id" in each):
                    if reply := await self._mcp_reply(message):
                        await process.output.send_all(reply + b"\n")
                    if not reply or self._rng.chance(0.05):
                        self._mcp_is_down(1)
                        process.kill(1)

    async def _serve_http(self, stream, is_mcp, began):
        with closing(stream), suppress(*_GONE):
            head, body = await read_head(stream)
            if head and is_mcp:
                await self._serve_mcp(stream, head.lower(), body)
            elif head:
                await self._serve_page(stream, head, began)

    async def _serve_mcp(self, stream, head, body):
        if not head.startswith("post"):
            return await stream.send_all(_response(405))
        while len(body) < int(re.search(r"content-length: (\d+)", head)[1]):
            if not (more := await stream.receive_some()):
                return None
            body += more
        message, session = json.loads(body), re.search(r"mcp-session-id: (\w+)", head)
        if message["method"] == "tools/call":
            call = self._ledger.calls[message["params"]["arguments"]["tag"]]
            call.requests += 1
            if call.requests == 1 and self._rng.chance(0.4):  # It has restarted since the last.
                self._mcp_session = self._rng.name("session")
        if session and session[1] != self._mcp_session:
            await stream.send_all(_response(404))
        elif "id" not in message or message["method"] == "server/discover":
            await stream.send_all(_response(400 if "id" in message else 202))
        elif reply := await self._mcp_reply(message):
            headers = "content-type: application/json", f"mcp-session-id: {self._mcp_session}"
            await stream.send_all(_response(200, reply, *headers))
        return None

    async def _serve_page(self, stream, head, began):
        rng, ledger = self._rng, self._ledger
        tag, hops = re.match(r"GET /(\w+)(\S*)", head).groups()
        ledger.check_allowed(call := ledger.calls[tag], re.search(r"(?i)host: (\S+)", head)[1])
        ledger.expect(len(hops) <= 5, "too many redirects were followed")
        page = f"page of {tag} {'x' * rng.randrange(PAGE_BYTES - 30)}."
        ways = ["whole"] * 4 + ["redirects", "loops", "loops", "large", "cut", "trickles"]
        match way := "loops" if "~" in hops else rng.choice(ways):
            case "redirects" | "loops":
                site, hop = rng.choice(["a.test", "b.test"]), "~" if way == "loops" else "-"
                moved = f"location: http://{site}/{tag}{hops}{hop}"
                await stream.send_all(_response(302, b"", moved))
            case "whole":
                await stream.send_all(_response(200, page.encode()))
                call.answer = page
            case "cut":
                await stream.send_all(_response(200, page.encode())[: -rng.randint(1, 40)])
            case "large":
                await stream.send_all(_response(200, b"x" * 2 * PAGE_BYTES))
                ledger.expect(False, "a page was read past the limit")
            case "trickles":
                for byte in _response(200, page.encode()):
                    await stream.send_all(bytes([byte]))
                    ledger.expect(trio.current_time() <= began + 31, "a fetch took too long")
                    await trio.sleep(9)


def _response(status, body=b"", *headers):
    lines = f"HTTP/1.1 {status} .", "connection: close", f"content-length: {len(body)}", *headers
    return "\r\n".join((*lines, "", "")).encode() + body
