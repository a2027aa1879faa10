"""Budgets in a running session, over the real ledger. The clock moves only when a test moves it."""

from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import pytest
import trio
import trio.testing

from craze.session.budget_guard import GO_ON
from craze.session.turn_runner import CANCEL_SECONDS
from craze.session.usage_tally import UsageTally
from craze.store.budget_rules import LedgerEntry
from craze.store.paths import config_path
from craze.store.usage_ledger import USAGE, Spender, open_account, settle, spending_by
from protocol.control.events import MetaEvent
from protocol.control.launch import LaunchSpec
from protocol.control.settings import PICO_PER_USD as USD
from protocol.control.settings import Delta, Spend, Usage
from tests.support.scripted_agent import Script
from tests.support.scripted_host import INFO, NEW_YEAR, scripted_host

OWN = INFO.session_id


def ledger_of(session):
    return partial(settle, Spender(session, "stub", "/work"))


def cost(dollars):
    spend = Spend(output=10, cost_pico_usd=dollars * USD)
    return MetaEvent(Delta(usage=Usage(0, 0, spend, spend)))


class Budgeted:
    def __init__(self, host, client, clock):
        self.host, self.client, self.prompts = host, client, lambda: host.script.prompts
        self._clock = clock

    async def settled(self, seconds=0):
        for _ in range(seconds):
            await self.settled()
            self._clock.jump(1)
        await trio.testing.wait_all_tasks_blocked()
        while trio.testing.active_thread_count():
            await trio.testing.wait_all_threads_completed()
            await trio.testing.wait_all_tasks_blocked()

    async def prompt(self, text):
        await self.client.prompt(text)
        await self.settled()

    async def report(self, *reports):
        await self.host.agent.report(*reports)
        await self.settled()

    async def ask(self):
        rows = (await self.client.call("sessions.list"))["sessions"]
        return rows[0].get("headAsk")

    async def answer(self, **answer):
        reply = await self.client.call("asks.answer", askId=(await self.ask())["id"], answer=answer)
        await self.settled()
        return reply

    async def result(self):
        return (await self.client.call("session.result"))["result"]


@pytest.fixture
def budgeted(mock_clock):
    @asynccontextmanager
    async def start(script=None, *, sources=(), one_shot=False, **limits):
        open_account(OWN, sources=sources, saved={}, given=limits)
        ledger = ledger_of(OWN)
        async with scripted_host(
            script,
            spec=LaunchSpec(unattended=True),
            ledger=ledger,
            allowances=ledger(LedgerEntry(), NEW_YEAR),
            one_shot=one_shot,
        ) as host:
            yield Budgeted(host, await host.connect(), mock_clock)

    return start


async def test_crossing_pauses_the_turn_until_a_person_allows_more(budgeted, mock_clock):
    async with budgeted(cost=2 * USD) as session:
        await session.prompt("work")
        await session.prompt("next")
        await session.report(cost(1))
        assert session.host.agent.in_turn
        await session.report(cost(3))
        assert not session.host.agent.in_turn
        assert "budget of $2.00 is used up ($3.00)" in (await session.ask())["summary"]
        assert await session.answer(texts={"budget": "2.50"}) == "bad_answer"
        await session.answer(answers={"budget": ["more"]})
        assert (session.prompts(), await session.ask()) == (["work", GO_ON], None)
        await session.report(cost(5))
        await session.answer(texts={"budget": "$20"})
        await session.host.agent.end()
        await session.settled()
        assert session.prompts() == ["work", GO_ON, GO_ON, "next"]
    assert [(a.used, a.limit) for a in ledger_of(OWN)(LedgerEntry(), 0)] == [(5 * USD, 20 * USD)]


@pytest.mark.parametrize("answer", [{"answers": {"budget": ["stop"]}}, {"skip": True}, None])
async def test_stopping_fails_the_turn_and_sends_nothing_more(budgeted, mock_clock, answer):
    async with budgeted(cost=USD, one_shot=answer is None) as session:
        await session.prompt("work")
        await session.prompt("next")
        await session.report(cost(1))
        if answer:
            await session.answer(**answer)
        result = await session.result()
        assert (result["status"], session.prompts()) == ("failed", ["work"])
        assert "used up" in result["error"]
        await session.prompt("again")
        assert session.prompts() == ["work"]


async def test_a_child_stops_and_goes_on_with_what_its_siblings_do(budgeted, mock_clock):
    open_account("parent", sources=(), saved={}, given={"tokens": 100})
    open_account("sibling", sources=["parent"], saved={}, given={})
    async with budgeted(sources=["parent"], tokens=10**6) as session:
        await session.prompt("work")
        (shared,) = ledger_of("sibling")(LedgerEntry(tokens=100), NEW_YEAR)
        await session.settled(3)
        assert "of 100 tokens is used up" in (await session.ask())["summary"]
        ledger_of("sibling")(LedgerEntry(raised=(replace(shared, limit=200),)), NEW_YEAR)
        await session.settled(3)
        assert (session.prompts(), await session.ask()) == (["work", GO_ON], None)


async def test_time_counts_only_work_and_an_agent_that_will_not_stop_is_ended(budgeted, mock_clock):
    async with budgeted(Script(heeds_cancel=False), time=3) as session:
        await session.settled(5)
        await session.prompt("work")
        await session.settled(2)
        assert ("cancel", None) not in session.host.script.calls
        await session.settled(1 + CANCEL_SECONDS)
        assert not session.host.agent.alive
        await session.settled(5)
        assert "of 3s is used up" in (await session.ask())["summary"]
        assert ledger_of(OWN)(LedgerEntry(), 0)[0].used == 3 + CANCEL_SECONDS
        await session.answer(answers={"budget": ["more"]})
        assert (session.prompts(), len(session.host.script.runs)) == (["work", GO_ON], 2)


async def test_the_daily_cap_holds_a_prompt_until_midnight(budgeted, mock_clock):
    config_path().parent.mkdir(exist_ok=True)
    config_path().write_text("max_daily_cost = 1")
    async with budgeted() as session:
        ledger_of("other")(LedgerEntry(spend=Spend(cost_pico_usd=USD)), NEW_YEAR)
        await session.prompt("work")
        assert ("daily cap" in (await session.ask())["summary"], session.prompts()) == (True, [])
        mock_clock.jump(86400)
        await session.settled()
        assert (session.prompts(), await session.ask()) == (["work"], None)


async def test_an_agent_that_turns_out_to_report_no_cost_gets_no_second_turn(budgeted, mock_clock):
    async with budgeted(cost=USD) as session:
        await session.prompt("work")
        await session.host.agent.end()
        await session.prompt("next")
        assert "reports no cost" in (await session.ask())["summary"]
        await session.answer(answers={"budget": ["more"]})
        assert session.prompts() == ["work", "next"]


async def test_a_budget_holds_while_the_ledger_is_damaged_and_nothing_is_lost(budgeted, mock_clock):
    async with budgeted(cost=USD) as session:
        await session.prompt("work")
        sound = USAGE.path.read_bytes()
        USAGE.path.write_text("damaged " * 100)
        await session.report(cost(2))
        assert await session.ask()
        USAGE.path.write_bytes(sound)
    assert spending_by("provider", "")["stub"].cost_pico_usd == 2 * USD


def test_a_total_that_includes_earlier_runs_counts_only_the_turn():
    tally = UsageTally()
    reports = [Usage(0, 0, Spend(cost_pico_usd=n), Spend(cost_pico_usd=90 + n)) for n in (1, 3, 3)]
    assert [tally.add(each, in_turn=True).spend.cost_pico_usd for each in reports] == [1, 2, 0]


def test_a_turn_counts_as_its_requests_until_the_agent_reports_more():
    tally, nothing = UsageTally(), Spend()

    def counted(context, spend=nothing):
        return tally.add(Usage(context, 0, spend, spend), in_turn=True).tokens

    assert [counted(100), counted(110)] == [100, 10]
    tally.begin_request()
    assert [counted(150), counted(150, Spend(input=300))] == [150, 40]
