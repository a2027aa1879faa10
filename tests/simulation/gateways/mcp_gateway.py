"""`craze mcp` with a client that calls many tools at once, cancels some, and may go away.

The server and the SDK are real, down to the lines on stdin and stdout. The client is a model, and
so are the `craze` commands, which succeed, fail, are killed, hang or cannot start.
"""

import json
import math
import re
import subprocess
from functools import cache, partial
from unittest.mock import patch

import anyio._backends._trio  # noqa: F401 - a later import would keep the harness's `run_sync`
import trio
from mcp.server import stdio
from mcp.server.mcpserver import server as sdk

from craze.gateways.mcp.server import build_server
from tests.simulation.harness import simulation
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded

TOOLS = ["wait", "wait", "wait", "start", "send", "result", "list", "diff", "cancel"]
FATES = ["succeeds"] * 6 + ["fails", "is killed", "hangs", "cannot start"]
_OVERRUN_SECONDS = 15
_STOP_SECONDS = 6


@cache
def _server():
    """One serves all runs: it holds only the tools' schemas. The SDK would set up logging."""
    with patch("logging.basicConfig"):
        return build_server()


class Call:
    """Its tag is in the arguments, and in all that its command prints."""

    def __init__(self, rng):
        self.tag, self.tool, self.fate = rng.name("call"), rng.choice(TOOLS), rng.choice(FATES)
        named = {"start": ["prompt"], "send": ["session", "prompt"], "list": ["label"]}
        self.arguments = dict.fromkeys(named.get(self.tool, ["session"]), self.tag)
        if self.tool == "wait":
            self.arguments["seconds"] = rng.choice([1, 2, 45, 600])
        self.sent_at = self.cancelled_at = self.answer = None
        self.answered_at = math.inf
        self.runs, self.is_running, self.was_killed = 0, False, False

    def kill(self):
        self.was_killed = True

    def printed(self):
        details = dict.fromkeys(("state", "provider", "model", "parent", "labels", "summary"))
        listed = {**details, "id": self.tag, "name": "", "cwd": "", "result": None}
        return json.dumps({"sessions": [listed]}).encode()


class Client:
    """It is also the server's stdin and stdout, and `run_process` is its commands."""

    def __init__(self, rng):
        self._rng, self._is_gone, self._is_ready = rng, False, trio.Event()
        self.calls = {call.tag: call for call in (Call(rng) for _ in range(rng.few(2, 30)))}
        self._lines, self.stdin = trio.open_memory_channel(200)
        self._faults = []

    async def run(self):
        with trio.move_on_after(10_000) as self._exit:
            async with trio.open_nursery() as tasks:
                tasks.start_soon(self._serve)
                await self._converse()
                self._exit.relative_deadline = _STOP_SECONDS
        assert not self._exit.cancel_called, "the server outlived its client"
        assert not any(call.is_running for call in self.calls.values()), "a command was left"
        assert not self._faults, self._faults[0]

    async def _serve(self):
        try:
            await _server().run_stdio_async()
        except* BrokenPipeError:
            assert self._is_gone

    async def _converse(self):
        rng, about = self._rng, {"name": "it", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}
        self._send("initialize", hello, id="hello")
        await self._is_ready.wait()
        self._send("notifications/initialized", {})
        with trio.move_on_after(rng.randrange(6) if rng.chance(0.3) else 1000) as patience:
            async with trio.open_nursery() as tasks:
                for call in self.calls.values():
                    tasks.start_soon(self._make, call)
            await trio.sleep_until(min(patience.deadline + 1, trio.current_time() + 700))
            for call in self.calls.values():
                _check_settled(call)
        await rng.pause()
        self._is_gone = True
        self._lines.close()

    async def _make(self, call):
        await self._rng.pause()
        call.sent_at = trio.current_time()
        self._send("tools/call", {"name": call.tool, "arguments": call.arguments}, id=call.tag)
        # Only a wait promises an end, so the client gives up on any other command that hangs.
        if self._rng.chance(0.25) or (call.fate == "hangs" and call.tool != "wait"):
            await self._rng.pause()
            call.cancelled_at = trio.current_time()
            self._send("notifications/cancelled", {"requestId": call.tag})

    def _send(self, method, params, **more):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
        self._lines.send_nowait(json.dumps(message) + "\n")

    async def write(self, line):
        await trio.lowlevel.checkpoint()
        if self._is_gone:
            raise BrokenPipeError
        if (message := json.loads(line))["id"] == "hello":
            self._is_ready.set()
            return
        call = self.calls[message["id"]]
        assert call.answer is None, "a call was answered twice"
        call.answer, call.answered_at = message, trio.current_time()
        _check_answer(call)

    async def flush(self):
        await trio.lowlevel.checkpoint()

    async def run_process(self, argv, *, stdin, start_new_session, deliver_cancel, **_):
        await trio.lowlevel.checkpoint()
        call = self.calls[re.search(r"call\d+", " ".join([*argv[1:], stdin.decode()]))[0]]
        if call.fate == "cannot start":
            raise OSError(24, "Too many open files")
        call.runs, call.is_running = call.runs + 1, True
        try:
            status = await self._work(call, " ".join(argv))
        except trio.Cancelled:
            with trio.CancelScope(shield=True):  # As Trio does, with TERM and then KILL.
                if deliver_cancel:
                    await deliver_cancel(call)
                else:
                    await trio.sleep(self._rng.choice([0, 5]))
            if call.tool == "wait" and not (call.was_killed and start_new_session):
                self._faults.append("a wait got a signal that would cancel its turn")
            raise
        finally:
            call.is_running = False
        said = f"{call.tag} went wrong".encode() if call.fate == "fails" else b""
        return subprocess.CompletedProcess(argv, status, call.printed(), said)

    async def _work(self, call, line):
        await self._rng.pause()
        if call.fate == "hangs":
            await trio.sleep_forever()
        if call.fate != "succeeds":
            return self._rng.choice([1, 2]) if call.fate == "fails" else -9
        if call.tool == "wait" and self._rng.chance(0.5):
            limit = re.search(r"--timeout=(\d+)s", line)
            await trio.sleep(int(limit[1]) if limit else math.inf)
            return 5
        return self._rng.choice([0, 3, 4]) if call.tool in ("wait", "result") else 0


def _check_answer(call):
    if "error" in call.answer:
        assert call.cancelled_at is not None, "a call failed without a reason"
        return
    result = call.answer["result"]
    text = " ".join(part["text"] for part in result["content"])
    assert bool(result.get("isError")) == (call.fate != "succeeds"), "an answer was untrue"
    assert set(re.findall(r"call\d+", text)) <= {call.tag}, "an answer was another call's"
    cause = {"is killed": "-9", "cannot start": "open files", "hangs": "did not"}
    assert cause.get(call.fate, call.tag) in text, "an answer lacks what the command said"
    assert not call.is_running, "a command was left"


def _check_settled(call):
    assert call.runs <= 1, "a command ran twice"
    if call.cancelled_at is not None:
        assert not call.is_running, "a command was left after a cancel"
        return
    bound = call.sent_at + call.arguments.get("seconds", 0) + _OVERRUN_SECONDS
    assert call.answered_at <= bound, "a call was not answered in time"


def simulate_mcp(seed):
    """Returns the calls."""
    client = Client(SeededRandom(seed))
    with (
        simulation("mcp_gateway", seed),
        patch.object(sdk, "stdio_server", partial(stdio.stdio_server, client.stdin, client)),
        patch.object(trio, "run_process", client.run_process),
    ):
        run_seeded(seed, client.run)
    return list(client.calls.values())
