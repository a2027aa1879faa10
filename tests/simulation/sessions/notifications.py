"""A real host that pushes to ntfy, while a person comes and goes at a terminal or a page.

The notifier, its settings and log, and the page's connection are real. The ntfy server is a model
that is slow, fails and hangs. Each piece of news is pushed once: a failed push is not tried again.
"""

import itertools
import json
import math
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

import trio

from actors import open_tasks
from craze.agents.interface import AskWithdrawn, UsageLimit
from craze.client.locator import HostAddress
from craze.client.session import open_session
from craze.store.usage_limits import UsageLimitStore
from craze.system.http import HttpClient, HttpFailed, HttpStream
from craze.web.connection import SharedByPages, run_connection
from craze.web.screens import session as session_screen
from protocol.control import commands
from protocol.control.asks import Permission
from protocol.control.events import Err, TextEvent
from protocol.control.hello import SENDER
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import ALLOW_OR_DENY, Script
from tests.support.scripted_host import INFO, NEW_YEAR, scripted_host

_SETTINGS = """[notifications]
ntfy_url = "https://ntfy.example/topic"
coalesce_window = "0s"
max_per_hour = 1000
ntfy_details = %s
"""
_URL = f"/s/{INFO.session_id}"
_DUE_SECONDS = 0.6
_ROUNDING_SECONDS = 0.00001
"""A turn's end is stamped to the microsecond, so one this soon after a departure may be seen."""


@dataclass
class _News:
    what: str
    was_seen: bool | None = False
    """Only the end of a turn can have been seen. An open ask is news again once nobody watches."""
    pushes: int = 0


class _Day:
    def __init__(self, rng, home):
        self.rng, self.has_details, self.limits = rng, rng.chance(0.3), UsageLimitStore(home)
        (home / "config.toml").write_text(_SETTINGS % json.dumps(self.has_details))
        self.news, self._ending, self.complaints, self.met = None, _News(""), [], set()
        self.is_watched = self.is_pushing = False
        self.changed_at, self.left_at, self._prompted = 0, -math.inf, trio.Event()

    def now(self):
        return NEW_YEAR + trio.current_time()

    def require(self, condition, complaint):
        """The notifier's supervisor would contain an error here, so it is only noted."""
        self.complaints += [] if condition else [complaint]

    def change(self, **facts):
        """Before anything changes, all that was due must have been pushed."""
        is_due = trio.current_time() > self.changed_at + _DUE_SECONDS
        if is_due and self.news and not (self.is_watched or self.is_pushing):
            self.require(self.news.pushes or self.news.was_seen is not False, "nobody was told")
        vars(self).update(facts, changed_at=trio.current_time())

    async def pause(self):
        await trio.sleep(self.rng.uniform(0.01, self.rng.choice([0.5, 3, 20])))

    # The ntfy server.

    @asynccontextmanager
    async def serve(self, method, url, headers, body, **_):
        news, title = self.news or _News("nothing"), json.loads(body)["title"]
        news.pushes += 1
        self.met.add(news.what)
        self.require(news.what in title, f"{title} is not the news")
        self.require(news.pushes == 1, f"{title} was told twice")
        self.require(not (self.is_watched or news.was_seen), f"{title} was told, though watched")
        is_detailed = b"secret" in body
        self.require(is_detailed == self.has_details, "text was sent unasked, or left out")
        self.change(is_pushing=True)
        try:
            await trio.sleep(self.rng.choice([0, 0, 2, math.inf]))
            if self.rng.chance(0.1):
                raise HttpFailed("network", "the connection was lost")
            yield HttpStream(self.rng.choice([200, 200, 429, 500]), {}, _no_chunks())
        finally:
            self.change(is_pushing=False)

    # The agent, and a script that prompts it.

    async def work(self, host):
        rng, agent, limit = self.rng, host.agent, None
        with trio.move_on_after(0.1) as wait:
            async with open_session(host.dial, SENDER) as session:
                await session.attach(lambda _: None)
                await session.call(commands.Prompt("queue", "a secret task"))
        self.require(not wait.cancelled_caught, "a push held the session up")
        for _ in range(rng.few(1, 6)):
            await self.pause()
            await agent.report(TextEvent("a secret reply"))
            if rng.chance(0.6):
                limit = None if await self._ask(agent) else limit
            else:
                self.change(news=(limit := limit or _News("limited")))
                resets_at = self.now() + rng.uniform(1, 20)
                await agent.end(error=Err("a secret limit"), limit=UsageLimit(resets_at))
                self._prompted = trio.Event()
                await self._prompted.wait()
        await self.pause()
        has_failed = rng.chance(0.3)
        has_just_left = trio.current_time() < self.left_at + _ROUNDING_SECONDS
        was_seen = self.is_watched or (None if has_just_left else False)
        self._ending = _News("failed" if has_failed else "finished", was_seen)
        self.change(news=self._ending)
        await agent.end(**{"error": Err("a secret error")} if has_failed else {})
        await self.pause()
        if rng.chance(0.3):  # Work in the background can ask between turns.
            await self._ask(agent)
            await self.pause()

    async def _ask(self, agent):
        before, ask = self.news, Permission(tool="cat secret", options=ALLOW_OR_DENY)
        self.change(news=(news := _News("needs you")))
        answer = await agent.ask(ask)
        await self.pause()
        self.change(news=before)
        await agent.report(AskWithdrawn(answer))
        return news.pushes

    # The person.

    async def _watch(self):
        self.change(is_watched=True)
        self._ending.was_seen = True
        await self.pause()
        self.change(is_watched=False, left_at=trio.current_time())

    async def be_at_a_terminal(self, host):
        while True:
            await self.pause()
            async with open_session(host.dial, "tui") as session:
                await session.attach(lambda _: None)
                await self._watch()

    async def be_at_a_page(self, host):
        """The page stays connected all day, and is shown and hidden."""
        self.met.add("a page")
        to_server, from_page = trio.open_memory_channel(math.inf)

        def send(**message):
            to_server.send_nowait({"text": json.dumps(message)})

        async def keep_pinging():
            while True:
                send(type="ping")
                await trio.sleep(30)

        async def find(wanted):
            return HostAddress(wanted, "host", host.dial)

        async def ignore(_):
            await trio.lowlevel.checkpoint()

        socket = SimpleNamespace(receive=from_page.receive, send_text=ignore)
        with patch.object(session_screen, "locator_for", lambda _: SimpleNamespace(find=find)):
            async with open_tasks() as tasks:
                tasks.start_soon(run_connection, socket, SharedByPages())
                tasks.start_soon(keep_pinging)
                for visit in itertools.count(1, 2):
                    await self.pause()
                    send(type="show", visit=visit, url=_URL, visible=True)
                    await self._watch()
                    send(type="show", visit=visit + 1, url=_URL, visible=False)

    async def run(self):
        rng, settings = self.rng, {"usage_limits": self.limits, "clock": self.now}
        async with scripted_host(
            Script(on_prompt=self._on_prompt), notifies=True, **settings
        ) as host:
            async with open_tasks() as tasks:
                if rng.chance(0.8):
                    is_page = rng.chance(0.2)
                    tasks.start_soon(self.be_at_a_page if is_page else self.be_at_a_terminal, host)
                for _ in range(rng.few(1, 5)):
                    await self.work(host)
                self.change()
            self.change(is_watched=False)
            self.met |= {"a stop in a push"} if self.is_pushing else set()
            stopped_at = trio.current_time()
        self.require(trio.current_time() < stopped_at + 1, "a push held the stop up")

    async def _on_prompt(self, agent, text):
        self.change(news=None)
        self._prompted.set()


async def _no_chunks():
    yield b""


def simulate_notifications(seed):
    """Return what was pushed, and the rare things that happened."""
    with simulation("notifications", seed), empty_home() as home:
        day = _Day(SeededRandom(seed), home)
        with patch.object(time, "time", day.now), patch.object(HttpClient, "stream", day.serve):
            run_seeded(seed, day.run)
        assert not day.complaints, day.complaints[0]
    return day.met
