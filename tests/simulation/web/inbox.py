"""A person at the web's list and inbox, while the agents of several sessions ask and take back.

A terminal answers too. Hosts are killed and started again, and a new one uses the same ask ids.
All from the page's connection to the hosts is real; `page.py` and `backend.py` have the models.
"""

import math
import re
from collections import Counter
from contextlib import suppress
from functools import partial

import trio

from actors import Reply, open_tasks
from craze.agents.interface import AskOpened, AskWithdrawn
from craze.client.machines.machine import LOCAL
from craze.client.session import open_session
from craze.fleet.asks.inbox import read_inbox
from craze.store.index import record_session
from protocol.control.asks import Permission, rejection
from protocol.control.commands import AnswerAsk, Prompt
from protocol.control.session_info import Capabilities
from protocol.errors import ExpectedError
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.web.backend import open_machine
from tests.simulation.web.page import eventually, is_uncertain, open_page
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import ALLOW_OR_DENY, Script


def simulate_inbox(seed):
    """Returns what the page was told of its answers."""
    with simulation("inbox", seed), empty_home():
        return run_seeded(seed, _run, SeededRandom(seed))


async def _run(rng):
    async with open_machine(rng) as machine:
        world = _World(rng, machine)
        async with open_tasks() as world.agents, open_page(rng, "/inbox", has_list=True) as page:
            async with trio.open_nursery() as parties:
                for number in range(rng.few(2, 4)):
                    parties.start_soon(world.live_a_session, f"session-{number}")
                parties.start_soon(world.use_a_terminal)
                for _ in range(rng.few(3, 15)):
                    await trio.sleep(rng.choice([0, 0.1, 0.5, 1]))
                    world.tap(page)
            await page.calm_down()
            await eventually(partial(world.untruth_on, page))
            if rng.chance(0.2):
                async with open_page(rng, "/inbox", has_list=True, is_calm=True) as fresh:
                    await eventually(partial(_difference, page, fresh))
    return world.check_answers()


def _cards(page):
    """The form of each ask in the inbox, by the ask's name."""
    cards = re.findall('class="ask-title">(.*?)<(.*?)</article>', page.html(), re.DOTALL)
    return {name: page.forms("answer", card)[0] for name, card in cards}


def _rows(page):
    rows = re.findall('<a class="row (.*?)" href="/s/(.*?)"', page.html("side", "side"))
    return sorted((session_id, group) for group, session_id in rows)


def _difference(page, fresh):
    shown, afresh = (re.sub(r"\bnow\b|\d+m\b", "", _whole(each)) for each in (page, fresh))
    return shown != afresh and f"the page differs:\n{shown}\n{afresh}"


def _whole(page):
    return page.html() + page.html("side", "side")


class _World:
    def __init__(self, rng, machine):
        self._rng, self._machine, self.agents = rng, machine, None
        self._open = {}
        """For each session, the names of its open asks, or None while it has no host."""
        self._heard, self._closed_at, self._told = {}, {}, []

    async def live_a_session(self, session_id):
        rng, machine = self._rng, self._machine
        record_session(provider="cursor", session_id=session_id, cwd="/work", craze_id=session_id)
        for _ in range(3):
            script = Script(Capabilities(ask_cards=True, answer_text=True))
            entry = await machine.start_host(session_id, script)
            self._open[session_id] = names = set()
            async with open_session(machine.dialer(entry), "test") as session:
                await session.call(Prompt("queue", "work"))
            await trio.testing.wait_all_tasks_blocked()
            for _ in range(rng.few(2, 9)):  # Its sub-agents ask side by side.
                self.agents.start_soon(self._ask, script.runs[-1], names)
                await rng.pause()
            if rng.chance(0.7):
                return
            machine.kill_host(entry)
            self._open[session_id] = None
            for name in names:
                self._closed_at.setdefault(name, trio.current_time())
            if rng.chance(0.3):
                return

    async def _ask(self, agent, names):
        """Ask, and perhaps take that back and ask for something else."""
        while agent.alive:
            names.add(name := self._rng.name("ask-"))
            ask, reply = Permission(tool=name, options=ALLOW_OR_DENY), Reply()
            self.agents.start_soon(self._hear, name, reply)
            await agent.report(AskOpened(ask, reply, carries_words=lambda _: True))
            with trio.move_on_after(self._rng.choice([0.01, 1, 2, math.inf, math.inf])):
                await reply.wait()
            names.discard(name)
            self._closed_at.setdefault(name, trio.current_time())
            if reply.answered:
                return
            await agent.report(AskWithdrawn(reply))
            if self._rng.chance(0.5):
                return

    async def _hear(self, name, reply):
        if answer := await reply.wait():
            self._heard[name] = answer.reason

    async def use_a_terminal(self):
        rng = self._rng
        for _ in range(rng.few(1, 6)):
            await trio.sleep(rng.choice([0.5, 1, 2]))
            if rng.chance(0.3):
                self._machine.kill_hub()
            elif asks := (await read_inbox([LOCAL])).asks:
                listed = rng.choice(asks)
                ask, entry = listed.record.body.ask, self._machine.find(listed.session.host_id)
                with suppress(ExpectedError):
                    if entry:
                        async with open_session(self._machine.dialer(entry), "test") as session:
                            answer = rejection(ask, f"no to {ask.tool}")
                            await session.call(AnswerAsk(listed.record.id, answer))

    def tap(self, page):
        def note(name, words, error):
            self._told.append((name, words, error, trio.current_time()))

        if cards := _cards(page):
            name = self._rng.choice([*cards])
            for _ in range(self._rng.choice([1, 1, 2])):  # A card has two forms.
                words = f"{self._rng.name('words-')} to {name}"
                fields = {**cards[name], "verdict": "reject", "reason": words}
                page.begin("answer", fields, partial(note, name, words))

    def untruth_on(self, page):
        asks = sorted(name for names in self._open.values() for name in names or ())
        if sorted(_cards(page)) != asks:
            return f"the inbox shows {[*_cards(page)]}, and {asks} are open"
        rows = sorted(
            (session_id, "saved" if names is None else "needs-you" if names else "working")
            for session_id, names in self._open.items()
        )
        return _rows(page) != rows and f"the list shows {_rows(page)}, and not {rows}"

    def check_answers(self):
        heard = self._heard
        for name, words in heard.items():
            assert words.endswith(f" {name}"), f"{words} reached another ask: {name}"
        for name, words, error, at in self._told:
            if not error:
                assert heard.get(name) == words, f"{words} was confirmed, and did not count"
            elif not is_uncertain(error):
                assert heard.get(name) != words, f"{words} was refused ({error}), and counted"
                assert self._closed_at.get(name, math.inf) <= at, f"{name} is open, yet {error}"
        return Counter(error for _, _, error, _ in self._told)
