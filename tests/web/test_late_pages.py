"""Screens on the virtual clock, whose page is behind them or leaves at a bad moment."""

from contextlib import asynccontextmanager

import pytest
import trio

from actors import Reply, open_tasks
from craze.agents.interface import AskOpened, AskWithdrawn
from craze.client.session import open_session
from craze.errors import Failure
from craze.store.read_marks import read_count
from craze.store.reviews import ReviewStore
from craze.tasks import comments
from craze.web.listing import SharedListing
from craze.web.screen import PageAction, PageAddress
from craze.web.screens.create import CreateScreen
from craze.web.screens.inbox import InboxScreen
from protocol.control.asks import Permission
from protocol.control.commands import Prompt
from tests.simulation.harness import empty_home, simulation
from tests.simulation.seeded_random import SeededRandom
from tests.simulation.web.backend import open_machine
from tests.simulation.web.page import open_page
from tests.simulation.web.reviewed_work import PATH, ReviewedWork
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import ALLOW_OR_DENY, Script, echo


def on_a_machine(test):
    """Run `test` beside one session, whose agent is in a turn."""

    async def run(home):
        rng, script = SeededRandom(1), Script()
        rng.chance = lambda _: False
        async with open_machine(rng, lambda: Script(on_prompt=echo)) as machine:
            entry = await machine.start_host("session-1", script, keeps_results=True)
            async with open_session(machine.dialer(entry), "test") as session:
                await session.call(Prompt("queue", "work"))
            await trio.sleep(1)
            machine.agent, machine.incarnation = script.runs[0], session.row.incarnation
            await test(machine, rng, home)

    def wrapped():
        with simulation(test.__name__, 1), empty_home() as home:
            run_seeded(1, run, home)

    return wrapped


@asynccontextmanager
async def loaded_page(rng, url, **options):
    async with open_page(rng, url, is_calm=True, **options) as page:
        await trio.sleep(2.2)
        yield page


def action(name, **fields):
    return PageAction(name, tuple(fields.items()))


@on_a_machine
async def test_a_turn_is_read_though_its_page_is_left_at_once(machine, rng, home):
    async with loaded_page(rng, "/s/session-1") as page:
        await machine.agent.end()
        await trio.sleep(0.03)
        page.go("/new")
        await trio.sleep(2)
    assert read_count("session-1") == 1


@on_a_machine
async def test_the_inbox_shows_an_ask_that_replaced_one_behind_the_oldest(machine, rng, home):
    await machine.agent.ask()
    second = await machine.agent.ask(Permission(tool="Taken back", options=ALLOW_OR_DENY))
    async with loaded_page(rng, "/inbox", has_list=True) as page:
        assert "Taken back" in page.html()
        third = AskOpened(Permission(tool="In its place", options=ALLOW_OR_DENY), Reply())
        await machine.agent.report(AskWithdrawn(second), third)
        await trio.sleep(6)
        assert "Taken back" not in page.html()
        assert "In its place" in page.html()


@on_a_machine
async def test_an_inbox_that_has_read_nothing_yet_takes_an_answer(machine, rng, home):
    reply = await machine.agent.ask()
    await trio.sleep(1)
    screen = InboxScreen(PageAddress(), SharedListing(), {})
    answer = action("answer", ask="perm-1", incarnation=machine.incarnation, option="allow")
    await screen.act(answer)
    assert (await reply.wait()).option_id == "allow"
    with pytest.raises(Failure, match="already been answered"):
        await screen.act(answer)


@on_a_machine
async def test_a_page_that_missed_the_answer_to_its_create_gets_that_session(machine, rng, home):
    screen = CreateScreen(PageAddress(), SharedListing(), {})
    await screen.run()
    form = action("create", provider="cursor", directory=str(home), prompt="hi")
    assert await screen.act(form) == await screen.act(form)
    assert len(machine.live()) == 2


@on_a_machine
async def test_a_refresh_that_the_page_has_not_shown_lets_no_new_work_land(machine, rng, home):
    work, errors = ReviewedWork(rng, home), []
    with work.standing_in(machine.locator):
        async with loaded_page(rng, "/s/session-1/review") as page:
            [form] = page.forms("land")
            work.edit()
            page.begin("reload", {})
            await trio.sleep(2)
            page.begin("land", form, errors.append)
            await trio.sleep(2)
    assert errors == ["the files changed while you read, so look at them again first"]
    assert not work.finishings


@on_a_machine
async def test_a_comment_that_is_being_sent_is_not_said_to_be_removed(machine, rng, home):
    work, locator = ReviewedWork(rng, home), machine.locator

    async def find_slowly(wanted, find=locator.find):
        await trio.sleep(5)
        return await find(wanted)

    locator.find = find_slowly
    with work.standing_in(locator):
        comment = await comments.add_comment_at(work.session, PATH, "new", 1, 1, "why?")
        async with open_tasks() as tasks:
            tasks.start_soon(comments.send_comments, work.session)
            await trio.sleep(1)
            with pytest.raises(Failure, match="may have been sent"):
                await comments.remove_comments(work.session, [comment.id])


@pytest.mark.long
@on_a_machine
async def test_a_send_that_is_cut_off_at_any_step_gives_the_comment_once(machine, rng, home):
    work, outcomes = ReviewedWork(rng, home), set()
    machine.agent.script.on_prompt = echo
    await machine.agent.end()
    with work.standing_in(machine.locator):
        for count, steps in enumerate(range(1, 120, 4), 1):
            await trio.sleep(1)  # The same words were sent before, which must not count.
            await comments.add_comment_at(work.session, PATH, "new", 1, 1, "why?")
            async with open_tasks() as tasks:
                tasks.start_soon(comments.send_comments, work.session)
                for _ in range(steps):
                    await trio.lowlevel.checkpoint()
            try:
                outcomes.add((await comments.send_comments(work.session)).line)
            except Failure as failure:
                outcomes.add(str(failure))
            await trio.sleep(1)
            assert len(machine.agent.script.prompts) == 1 + count
            assert not ReviewStore(work.session.id).read().comments
    assert {"sent 1 comment", "the comments have already reached the agent"} <= outcomes
