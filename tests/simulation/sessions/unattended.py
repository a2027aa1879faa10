"""One real session through a night of usage limits, a budget, and hosts that die.

A killed host runs on until its stop, but nothing that it does from then on reaches the disk, the
agent or the person. The kill may come between any two of its writes.
"""

import re
from contextlib import suppress
from dataclasses import replace

import trio

from actors import ActorGone, move_on_when, open_tasks
from craze.agents.interface import TurnEnded, UsageLimit
from craze.session.messages import ReadRow
from craze.session.usage_limit_rules import SHORTEST_PAUSE
from craze.store.budget_rules import Allowance, with_entry
from craze.store.earlier_runs import earlier_runs
from craze.store.runs import read_runs
from craze.store.turn_results import ResultStore
from craze.store.usage_limits import UsageLimitStore
from craze.system.ids import uuid7
from protocol.control import commands
from protocol.control.asks import Answer
from protocol.control.errors import Refusal
from protocol.control.events import Err, MetaEvent, TextEvent
from protocol.control.queries import GetSnapshot
from protocol.control.results import Check
from protocol.control.session_info import ProviderName, status_of_row
from protocol.control.settings import PICO_PER_USD as USD
from protocol.control.settings import Delta, Spend, Usage
from protocol.control.workspace import Checked
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.sessions.disk import WildDisk
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import Script, ScriptedAgent
from tests.support.scripted_host import INFO, NEW_YEAR, scripted_host

_NIGHT_SECONDS = 20_000


class _Night:
    """What outlasts the hosts, and the record by which the run is judged."""

    def __init__(self, rng, folder):
        self.rng, self.session_id, self.limits = rng, uuid7(), UsageLimitStore(folder)
        self.fallbacks = ("two",) if rng.chance(0.3) else ()
        self.allowed = rng.randint(1, 8)
        """The most dollars that the person has allowed."""
        self.budget = Allowance(self.session_id, "cost", 0, self.allowed * USD, self.allowed * USD)
        self.to_send = [rng.name("task-") for _ in range(rng.few(2, 8))]
        self.accepted, self.given, self.replies, self.complaints = [], [], [], []
        self.checked, self.finished, self.passed, self.met = set(), set(), set(), set()
        self.slept = 0
        self.is_journaled, self.journals, self.shown = rng.chance(0.4), [], []

    def now(self):
        """The wall clock, which goes on while the machine sleeps."""
        return NEW_YEAR + trio.current_time() + self.slept

    def require(self, condition, complaint):
        """The session would take an error here for a crash of its agent, so it is only noted."""
        self.complaints += [] if condition else [complaint]


class _Life(Script):
    """One host's agents, ledger and checks."""

    def __init__(self, night, *, is_last):
        super().__init__()
        self.night, self.rng, self.killed = night, night.rng, trio.Event()
        self.kill_odds = 0 if is_last else self.rng.choice([0, 0.1, 0.3])
        self.spent, self.task, self.no_try_before = night.budget.used // USD, "", {}

    def make(self, launch):
        self.runs.append(_Agent(self, launch))
        return self.runs[-1]

    def survives_write(self):
        if self.rng.chance(self.kill_odds):
            self.killed.set()
        return not self.killed.is_set()

    def ledger(self, entry, now):
        if self.survives_write():
            (self.night.budget,) = with_entry([self.night.budget], entry)
        return (self.night.budget,)

    def obstacle(self, command):
        return ""

    def fingerprints(self, command):
        return {}

    async def run(self, command):
        await self.rng.pause()
        if not self.killed.is_set():
            self.night.require(command in self.night.finished, f"{command} was checked too early")
            self.night.passed.add(command)
        return Checked(0, "")


class _Results(ResultStore):
    def __init__(self, life):
        super().__init__(life.night.session_id)
        self._life = life

    def save_state(self, state):
        if self._life.survives_write():
            super().save_state(state)

    def save_prompts(self, prompts):
        if self._life.survives_write():
            super().save_prompts(prompts)

    def save_result(self, count, result):
        if self._life.survives_write():
            super().save_result(count, result)


class _Agent(ScriptedAgent):
    async def run(self, report):
        self._work, self._dollars = trio.CancelScope(), 0
        async with open_tasks() as self._tasks:
            await super().run(report)

    async def prompt(self, prompt):
        life, night, account = self.script, self.script.night, self.launch.spec.provider or "one"
        if life.killed.is_set():
            return
        night.require(life.spent < night.allowed, "the agent got a prompt past its budget")
        reset = life.no_try_before.get(account, 0)
        night.require(night.now() >= reset, "a try came before the reset")
        life.task = (re.findall(r"task-\d+", prompt.text) or [life.task])[0]
        if prompt.text == life.task:
            night.given.append(life.task)
        self._work = trio.CancelScope()
        self._tasks.start_soon(self._turn, life.task, account, self._work)

    async def cancel(self):
        await self.script.rng.pause()
        self._work.cancel()

    async def _turn(self, task, account, work):
        life, rng = self.script, self.script.rng
        await self._reply()
        for _ in range(rng.randint(1, 2)):
            life.spent, self._dollars = life.spent + 1, self._dollars + 1
            spend = Spend(output=self._dollars, cost_pico_usd=self._dollars * USD)
            await self.report(MetaEvent(Delta(usage=Usage(0, 0, spend, spend))))
            await rng.pause()
        if rng.chance(0.3):
            now = life.night.now()
            resets_at = rng.choice([None, now + 10, now + 100])
            life.no_try_before[account] = resets_at or now + SHORTEST_PAUSE
            await self.report(TurnEnded(error=Err("no more"), limit=UsageLimit(resets_at)))
        elif work.cancel_called:
            await self.end("cancelled")
        elif not life.killed.is_set():
            life.night.finished.add(task)
            await self.end()

    async def _reply(self):
        self.script.night.replies.append(text := self.script.rng.name("reply-"))
        await self.report(TextEvent(f"{text} "))


async def _be_the_person(session, life):
    """Recover, allow more money and send the tasks, until all is done."""
    night, rng = life.night, life.rng
    await session.start.wait()
    while True:
        row, _ = await session.ref.ask(ReadRow)
        night.met.add(status := status_of_row(row))
        if status == "interrupted":
            await session.call(commands.Recover(), "person/1")
        elif row.head_ask:
            night.allowed = max(night.allowed, int(life.spent) + rng.randint(1, 4))
            answer = Answer(texts={"budget": str(night.allowed)})
            with suppress(Refusal):  # The ask may have gone meanwhile.
                await session.call(commands.AnswerAsk(row.head_ask.id, answer), "person/2")
        elif night.to_send:
            task = night.to_send.pop(0)
            check = Check(task, 1) if rng.chance(0.5) else None
            await session.call(commands.Prompt("queue", task, check=check), "person/3")
            if not life.killed.is_set():
                night.accepted.append(task)
                night.checked |= {task} if check else set()
        elif row.activity != "working":
            return
        elif status == "limited":
            await trio.sleep(8)
            night.slept += rng.choice([0, 60, 1000])
        else:
            await trio.sleep(1)
        await rng.pause()


def _for_fallback(old, spec):
    info = replace(old.info, provider=ProviderName(spec.provider, ""))
    return replace(old, info=info, launch=replace(old.launch, spec=spec))


async def _run_host(life, seconds):
    night, provider = life.night, ProviderName("one", "")
    runs = read_runs(night.journals)
    async with scripted_host(
        life,
        info=replace(INFO, session_id=night.session_id, incarnation=uuid7(), provider=provider),
        journal=night.is_journaled,
        replay=not runs,
        earlier=earlier_runs(runs, runs[-1].incarnation if runs else ""),
        results=_Results(life),
        checks=life,
        checkpointer=WildDisk(life.rng) if life.rng.chance(0.5) else None,
        ledger=life.ledger,
        allowances=(night.budget,),
        usage_limits=night.limits,
        fallbacks=night.fallbacks,
        for_fallback=_for_fallback,
        clock=night.now,
    ) as host:
        session = host.resources.session.value
        with trio.move_on_after(seconds), suppress(ActorGone):
            async with move_on_when(life.killed.wait):
                await _be_the_person(session, life)
        if night.is_journaled:
            await _check_transcript(session, night)
        if life.kill_odds and life.rng.chance(0.5):
            life.killed.set()
    night.journals += [host.config.journal_sync.journal.path] if night.is_journaled else []


async def _check_transcript(session, night):
    """Each host shows all that the earlier ones did, once and in order."""
    shown = re.findall(r"reply-\d+", repr((await session.call(GetSnapshot(), "")).snapshot))
    night.require(shown[: len(night.shown)] == night.shown, "a load lost some of the transcript")
    in_order = [each for each in night.replies if each in shown]
    night.require(shown == in_order, f"a load repeated or reordered replies: {shown}")
    night.shown = shown


async def _run_night(night):
    for _ in range(night.rng.few(1, 4)):
        await _run_host(_Life(night, is_last=False), night.rng.choice([1, 2, 5, 10, 30]))
    await _run_host(last := _Life(night, is_last=True), _NIGHT_SECONDS)
    assert not night.complaints, night.complaints[0]
    assert trio.current_time() < _NIGHT_SECONDS, "the session is stuck"
    assert len({*night.given}) == len(night.given), f"a task was given twice: {night.given}"
    assert night.given == sorted(night.given), f"the queue lost its order: {night.given}"
    assert {*night.accepted} <= night.finished, f"{ {*night.accepted} - night.finished } was lost"
    assert night.checked <= night.passed, f"{night.checked - night.passed} lost its check"
    assert night.budget.used == last.spent * USD, "the ledger has missed some of the cost"


def simulate_unattended(seed):
    """Return the states that the person saw."""
    with simulation("unattended", seed), empty_home() as home:
        run_seeded(seed, _run_night, night := _Night(SeededRandom(seed), home / "limits"))
    return night.met
