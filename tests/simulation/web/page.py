"""A page of `craze web`, on a link that drops, with a web server that is killed.

The connection, the screens and their templates are real. The page is a model of `static/`: it keeps
its parts, and sends each action again until that is answered. A person reads only its HTML.
"""

import json
import re
from contextlib import asynccontextmanager

import trio

from actors import open_tasks
from craze.web.connection import UNCONFIRMED, SharedByPages, run_connection

PATIENCE = 120
_LATE_SECONDS = 120
_FIELD = r'name="([\w-]+)" value="(.*?)"'


def is_uncertain(error):
    """Whether an action's error says that it may have run all the same."""
    return error == UNCONFIRMED or bool(re.search("connection was lost|may not have", error))


@asynccontextmanager
async def open_page(rng, url, *, has_list=False, is_calm=False):
    """The page has a server of its own. Only with `has_list` does that follow the sessions."""
    page = _Page(rng, url, has_list, is_calm)
    async with open_tasks() as tasks:
        tasks.start_soon(page.stay_connected)
        yield page


async def eventually(find_complaint):
    """Wait until `find_complaint` finds none."""
    for _ in range(PATIENCE):
        await trio.sleep(1)
        if not (complaint := find_complaint()):
            return
    raise AssertionError(complaint)


class _Page:
    def __init__(self, rng, url, has_list, is_calm):
        self._rng, self.url, self._has_list, self._is_calm = rng, url, has_list, is_calm
        self._waiting, self._parts, self._memory = {}, {}, {}
        self._socket, self._server, self._visit, self._wakes_at = None, "", 0, 0
        self.kills = []
        """When its server was killed."""

    # What the person sees and does.

    def html(self, name="main", pane="main"):
        def inner(found):
            return self.html(found[1], pane)

        html = self._parts.get(f"{pane}/{name}", ("", ""))[1]
        return re.sub(r'<div data-part="(.*?)"></div>', inner, html)

    def forms(self, action, html=""):
        """The ready-made fields of each form with this action."""
        found = re.findall(f'<form[^>]*data-act="{action}".*?</form>', html or self.html(), re.S)
        return [dict(re.findall(f"<input[^>]*{_FIELD}", form)) for form in found]

    def buttons(self, action):
        """The field of each lone button with this action."""
        found = re.findall(f'<button[^>]*data-act="{action}"(?: {_FIELD})?', self.html())
        return [{name: value} if name else {} for name, value in found]

    def is_waiting_for(self, action):
        return any(act["name"] == action for act, *_ in self._waiting.values())

    def begin(self, action, fields, on_answer=lambda error: None):
        """Send an action. `on_answer` gets its error, or `""`."""
        act = {"id": self._rng.name("act"), "url": self.url, "name": action}
        act["fields"] = [*fields.items()]
        self._waiting[act["id"]] = act, trio.current_time(), on_answer
        for _ in range(self._rng.choice([1, 1, 2])):
            self._send_action(act["id"])

    def fall_asleep(self, seconds):
        """The phone is put away, and the link goes with it."""
        self._wakes_at = max(self._wakes_at, trio.current_time() + seconds)
        if self._socket:
            self._socket.cut()

    async def calm_down(self):
        """From now on a new link holds, and so each action must get its answer."""
        self._is_calm = True
        await trio.sleep_until(self._wakes_at)
        await eventually(lambda: self._waiting and f"the page got no answer to {self._waiting}")

    def go(self, url):
        if url != self.url:
            self._memory.pop("main", None)
            self._parts = {n: part for n, part in self._parts.items() if not n.startswith("main/")}
        self.url = url
        self._show()

    # The script.

    def _show(self):
        if self._server:
            self._visit += 1
            have = {name: digest for name, (digest, _) in self._parts.items()}
            state = {"visit": self._visit, "have": have, "memory": self._memory}
            self._socket.to_server(type="show", url=self.url, **state)

    def _send_action(self, act_id):
        act, began, _ = self._waiting[act_id]
        if self._server:
            act.setdefault("server", self._server)
            is_late = trio.current_time() - began > _LATE_SECONDS
            self._socket.to_server(type="act", pane="main", late=is_late, **act)

    def on_message(self, message):
        match message:
            case {"type": "pong", "server": server} if not self._server:
                self._server = server
                self._show()
                for act_id in self._waiting:
                    self._send_action(act_id)
            case {"type": "patch", "visit": self._visit}:
                self._parts |= message.get("parts", {})
                self._memory |= message.get("memory", {})
                for name in message.get("gone", ()):
                    del self._parts[name]
            case {"type": "acted", "id": act_id} if act_id in self._waiting:
                act, _, on_answer = self._waiting.pop(act_id)
                if message.get("go") and act["url"] == self.url:
                    self.go(message["go"])
                on_answer(message.get("error", ""))

    async def stay_connected(self):
        while True:
            async with open_tasks() as server:  # Its end stands for `kill -9`.
                shared = SharedByPages()
                server.start_soon(shared.listing.finisher.run, lambda _: None)
                if self._has_list:
                    server.start_soon(shared.listing.run, lambda _: None)
                while True:
                    await self._use_a_link(server, shared)
                    if self._rng.chance(0.3):
                        break
                self.kills.append(trio.current_time())

    async def _use_a_link(self, server, shared):
        rng = self._rng
        await trio.sleep_until(self._wakes_at)
        messages = 10**6 if self._is_calm else rng.choice([4, 5, 6, 7, 9, 15, 10**6])
        self._socket, self._server = _Socket(self, messages), ""
        server.start_soon(run_connection, self._socket, shared)
        await self._socket.run()
        for _ in range(rng.choice([0, 1, 1, 8])):  # The server gets some way with what it has read.
            await rng.pause()


class _Socket:
    """A WebSocket that goes dead after a number of messages, counted in both directions."""

    def __init__(self, page, messages):
        self._page, self._left, self._is_dead = page, messages, trio.Event()
        self._to_server, self._from_page = trio.open_memory_channel(1000)

    def cut(self):
        self._is_dead.set()

    def _carries(self):
        self._left -= 1
        if self._left < 0:
            self.cut()
        return not self._is_dead.is_set()

    async def run(self):
        while not self._is_dead.is_set():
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
