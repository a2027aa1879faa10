"""A person at a session's page, on a link that drops, with a web server that is killed.

The connection, the screen and its templates are real. The page is a model of `static/`: it keeps
its parts, and sends each action again until that is answered. The person reads only its HTML.
"""

import json
import re
from contextlib import contextmanager
from unittest.mock import patch

import trio

from actors import open_tasks
from craze.client.locator import HostAddress, NotRunning
from craze.errors import Failure
from craze.web.connection import SharedByPages, run_connection
from craze.web.screens import session
from protocol.transcript.model import SessionModel
from tests.simulation.user import dialer

_URL = "/s/session-fake-1"
_PATIENCE = 120


async def be_at_a_browser(host, rng, observed):
    page = _Page(rng, observed)
    with _machine_with(host, dialer(host, rng)):
        async with open_tasks() as tasks:
            tasks.start_soon(page.stay_connected)
            for _ in range(rng.few(2, 15)):
                await rng.pause()
                await trio.sleep(rng.choice([0, 0.1, 1]))
                page.tap()
            page.is_calm = True
            with trio.move_on_after(_PATIENCE):
                while page.waiting:  # noqa: ASYNC110
                    await trio.sleep(1)
            assert not page.waiting, f"the page got no answer to {page.waiting}"
            await _compare_with_a_new_page(page, rng)


async def _compare_with_a_new_page(page, rng):
    """All the patches add up to what the session shows afresh, whenever it stands still."""
    fresh = _Page(rng, None)
    fresh.is_calm = True
    await trio.sleep(2)
    async with open_tasks() as tasks:
        tasks.start_soon(fresh.stay_connected)
        for _ in range(_PATIENCE):
            await trio.sleep(1)
            shown = page.content[-len(fresh.content) :] if fresh.has_earlier else page.content
            if not (page.is_attached and fresh.is_attached) or shown == fresh.content:
                return
    raise AssertionError(f"the page differs from a new one:\n{page.content}\n{fresh.content}")


@contextmanager
def _machine_with(host, dial):
    class Locator:
        async def find(self, wanted):
            if host.stopped.is_set():
                raise NotRunning(wanted)
            return HostAddress(wanted, "host", dial)

        async def load(self, session_id):
            if host.stopped.is_set():
                raise Failure("a simulation has only one host")

    async def saved_transcript(machine, session_id):
        return SessionModel(), "/work"

    with patch.multiple(
        session, locator_for=lambda _: Locator(), saved_transcript=saved_transcript
    ):
        yield


class _Page:
    def __init__(self, rng, observed):
        self._rng, self._observed, self.is_calm = rng, observed, False
        self.waiting, self._parts, self._memory = {}, {}, {}
        self._socket, self._server, self._visit = None, "", 0

    # The person.

    def _html(self, name):
        html = self._parts.get(f"main/{name}", ("", ""))[1]
        return re.sub(r'<div data-part="(.*?)"></div>', lambda found: self._html(found[1]), html)

    @property
    def is_attached(self):
        return 'data-act="rename"' in self._html("details")

    @property
    def has_earlier(self):
        return 'data-act="earlier"' in self._html("main")

    @property
    def content(self):
        """The prompts, replies, asks and queue that it shows."""
        shown = r'class="(?:prompt|prose reply|queued-text)">(.*?)</|data-ask="(.*?)"'
        return re.findall(shown, self._html("main"), re.DOTALL)

    def tap(self):
        rng, html = self._rng, self._html("main")
        bookmark = re.findall(r'name="bookmark" value="(.*?)"', html)
        asks = re.findall(r'name="ask" value="(.*?)">\s*<.*?"incarnation" value="(.*?)"', html)
        buttons = re.findall(
            r'data-act="(cancel|unqueue|send_row\w*)" name="(\w+)" value="(.*?)"', html
        )
        if asks and rng.chance(0.7):
            ask, incarnation = rng.choice(asks)
            form = {"ask": ask, "incarnation": incarnation, "verdict": "reject"}
            for _ in range(rng.choice([1, 1, 2])):  # A card has two forms.
                self._begin("answer", **form, reason=rng.name("words-"))
        elif buttons and rng.chance(0.3):
            name, field, value = rng.choice(buttons)
            self._begin(name, **{field: value})
        elif bookmark:
            self._begin("prompt", text=rng.name("p"), bookmark=bookmark[0])

    def _begin(self, name, **fields):
        act = {"id": self._rng.name("act"), "name": name, "fields": [*fields.items()]}
        self.waiting[act["id"]] = act
        for _ in range(self._rng.choice([1, 1, 2])):
            self._send_action(act)

    def _finish(self, act, error):
        fields, observed = dict(act["fields"]), self._observed
        if act["name"] == "prompt" and not error:
            observed.accepted.append(fields["text"])
        elif act["name"] == "prompt" and "connection was lost" not in error:
            observed.refused.append(fields["text"])
        elif act["name"] == "answer" and not error:
            observed.answers.append((fields["ask"], fields["reason"]))

    # The script.

    def _send_action(self, act):
        if self._server:
            act.setdefault("server", self._server)
            self._socket.to_server(type="act", pane="main", url=_URL, **act)

    def on_message(self, message):
        match message:
            case {"type": "pong", "server": server} if not self._server:
                self._server, self._visit = server, self._visit + 1
                have = {name: digest for name, (digest, _) in self._parts.items()}
                state = {"visit": self._visit, "have": have, "memory": self._memory}
                self._socket.to_server(type="show", url=_URL, **state)
                for act in self.waiting.values():
                    self._send_action(act)
            case {"type": "patch", "visit": self._visit}:
                self._parts |= message.get("parts", {})
                self._memory |= message.get("memory", {})
                for name in message.get("gone", ()):
                    del self._parts[name]
            case {"type": "acted", "id": act_id} if act_id in self.waiting:
                self._finish(self.waiting.pop(act_id), message.get("error"))

    async def stay_connected(self):
        rng = self._rng
        while True:
            async with open_tasks() as server:  # Its end stands for `kill -9`.
                shared = SharedByPages()
                while True:
                    messages = 10**6 if self.is_calm else rng.choice([4, 6, 9, 15, 10**6])
                    self._socket, self._server = _Socket(self, messages), ""
                    server.start_soon(run_connection, self._socket, shared)
                    await self._socket.run()
                    if rng.chance(0.3):
                        break
                    await rng.pause()


class _Socket:
    """A WebSocket that goes dead after a number of messages, counted in both directions."""

    def __init__(self, page, messages):
        self._page, self._left, self._is_dead = page, messages, trio.Event()
        self._to_server, self._from_page = trio.open_memory_channel(1000)

    def _carries(self):
        self._left -= 1
        if self._left < 0:
            self._is_dead.set()
        return self._left >= 0

    async def run(self):
        while self._left >= 0:
            with trio.move_on_after(10):
                await self._is_dead.wait()
            self.to_server(type="ping")
        self._to_server.send_nowait({})

    def to_server(self, **message):
        if self._carries():
            self._to_server.send_nowait({"text": json.dumps(message)})

    async def receive(self):
        return await self._from_page.receive()

    async def send_text(self, text):
        await trio.lowlevel.checkpoint()
        if self._carries():
            self._page.on_message(json.loads(text))
