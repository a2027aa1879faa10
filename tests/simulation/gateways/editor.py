"""A person at an editor, which prompts, cancels, answers and quits at random, over `craze acp`."""

import json
from contextlib import suppress

import trio

from actors import open_tasks
from craze.client.locator import HostAddress
from craze.client.machines.machine import LOCAL
from craze.gateways.acp.hosts import ReachedHost
from craze.gateways.acp.server import serve_editor
from protocol.control.rights import UNLIMITED
from tests.gateways.editor import Editor
from tests.simulation.link import linked_streams
from tests.simulation.sessions.user import dialer

_PATIENCE = 600


async def be_at_an_editor(host, rng, observed):
    for _ in range(rng.few(1, 4)):
        ours, theirs = linked_streams(rng.choice([1, 4]))
        async with trio.open_nursery() as processes:
            processes.start_soon(serve_editor, theirs, _OneHost(dialer(host, rng)))
            async with ours, open_tasks() as tasks:
                editor = _WildEditor(ours, rng, observed)
                tasks.start_soon(editor.read, tasks)
                await editor.be_used()


class _OneHost:
    machine, limits = LOCAL, UNLIMITED

    def __init__(self, dial):
        self._dial = dial

    async def load(self, opening):
        return ReachedHost(HostAddress(opening.session_id, "host", self._dial))


class _WildEditor(Editor):
    def __init__(self, stream, rng, observed):
        super().__init__(stream)
        self._rng, self._observed, self.session_id = rng, observed, "session"
        self._prompts, self._replied, self._questions = {}, set(), set()
        self._cancelled = set()

    async def cancel(self):
        self._cancelled |= self._prompts.keys()
        await super().cancel()

    async def be_used(self):
        rng = self._rng
        await self.send("session/load", cwd="/work", mcpServers=[])
        for _ in range(rng.few(2, 15)):
            await rng.pause()
            if rng.chance(0.7):
                text = rng.name("p")
                self._prompts[len(self.methods) + 1] = text
                await self.prompt(text)
            elif rng.chance(0.8):
                await self.cancel()
            else:
                await self.send("session/load", cwd="/work", mcpServers=[])
        if rng.chance(0.25):  # It quits in the middle of things.
            return
        for second in range(_PATIENCE):
            if self._replied == self.methods.keys() and not self._questions:
                return
            if second == _PATIENCE // 2:
                await self.cancel()
            await trio.sleep(1)
        assert not self._questions, "the editor still shows an ask that has ended"
        raise AssertionError(f"the editor got no reply to {self.methods.keys() - self._replied}")

    async def read(self, tasks):
        unread = b""
        async for data in self.stream:
            *lines, unread = (unread + data).split(b"\n")
            for message in map(json.loads, lines):
                self.received.append(message)
                match message:
                    case {"method": "session/request_permission", "id": request_id}:
                        self._questions.add(request_id)
                        tasks.start_soon(self._answer, message)
                    case {"method": "$/cancel_request", "params": {"requestId": request_id}}:
                        self._questions.discard(request_id)
                    case {"id": request_id}:
                        self._on_reply(request_id, message.get("result", {}))

    def _on_reply(self, request_id, result):
        assert request_id not in self._replied, "the editor got two replies to one request"
        self._replied.add(request_id)
        reason = result.get("stopReason")
        # ACP wants this reply to a cancelled prompt, even if the session is out of reach.
        if reason and not (reason == "cancelled" and request_id in self._cancelled):
            text, loads = self._prompts[request_id], [*self.methods.values()].count("session/load")
            self._observed.stop_reasons[text] = reason
            if reason == "end_turn" and loads == 1 and "load" not in self.text():
                self._observed.words_shown[text] = self.text().count("word ")

    async def _answer(self, request):
        """It may answer late, when the request has been withdrawn, or leave that to others."""
        await self._rng.pause()
        if self._rng.chance(0.7):
            self._questions.discard(request["id"])
            option = self._rng.choice(request["params"]["options"])
            with suppress(trio.ClosedResourceError):
                await self.choose(request, option["optionId"])
