"""The client against the real host, over a link that the test can cut."""

from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing

from craze.client.mirror import Reconnecting, Reseeded, SessionEnded, SessionLost
from craze.client.session import HostChanged, OutcomeUnknown, SessionOver, open_session
from craze.client.transport import Unreachable
from craze.session.messages import Close
from protocol.control.commands import Cancel, Prompt, Set, Stop
from protocol.control.errors import Refusal
from protocol.control.events import TextEvent
from protocol.control.notifications import EventArrived
from protocol.control.queries import Sync
from protocol.control.settings import Setting
from tests.support.cut_stream import CutStream
from tests.support.scripted_agent import Script, echo, taking
from tests.support.scripted_host import scripted_host


def cutting(host, *after_lines):
    """A dialer whose connections break, one by one, after so many lines in either direction."""
    cuts = iter(after_lines)

    @asynccontextmanager
    async def dial():
        if (cut := next(cuts, 10**9)) is None:
            raise Unreachable("no route")
        async with CutStream(await host.stream(), cut) as stream:
            yield stream

    return dial


def seqs(updates):
    return [update.seq for update in updates if isinstance(update, EventArrived)]


@pytest.mark.parametrize("cut", range(4, 28))
async def test_a_connection_cut_at_any_line_resumes_with_no_gap_or_repeat(cut, autojump_clock):
    updates = []
    async with (
        scripted_host(Script(on_prompt=echo)) as host,
        open_session(cutting(host, cut), "test") as session,
    ):
        await session.attach(updates.append)
        for text in "abc":
            assert (await session.call(Prompt("queue", text))).text == text
            await trio.sleep(1)
        head = (await session.call(Sync())).seq
        assert (host.script.prompts, seqs(updates)) == (["a", "b", "c"], list(range(2, head + 1)))
        assert [
            type(update) for update in updates if isinstance(update, Reconnecting | Reseeded)
        ].count(Reseeded) == 1


async def test_a_command_that_is_still_running_is_waited_for_after_a_cut(autojump_clock):
    script = Script(on_change=taking(5))
    async with scripted_host(script) as host, open_session(cutting(host, 5), "test") as session:
        assert (await session.call(Set(Setting("model", "large")))).value == "large"
        assert script.calls == [("change", "large")]


async def test_a_command_is_never_sent_again_to_a_host_that_does_not_know_the_client(
    autojump_clock,
):
    async with scripted_host() as first, scripted_host() as second:
        dialers = iter([cutting(first, 5), cutting(second)])
        async with open_session(lambda: next(dialers)(), "test") as session:
            with pytest.raises(OutcomeUnknown):
                await session.call(Prompt("queue", "once"))
            with pytest.raises(HostChanged):
                await session.call(Cancel(), incarnation="an earlier one")
        assert second.script.calls == []


async def test_a_host_that_cannot_be_redialled_is_lost(autojump_clock):
    updates = []
    async with (
        scripted_host() as host,
        open_session(cutting(host, 7, None, None, None), "test") as session,
    ):
        await session.attach(updates.append)
        assert await session.over() == SessionLost("no route") == updates[-1]
        with pytest.raises(SessionOver, match="lost the session: no route"):
            await session.call(Sync())


async def test_a_stop_is_an_ending_and_no_loss(autojump_clock):
    async with scripted_host() as host, open_session(host.dial, "test") as session:
        await session.attach()
        await session.call(Stop())
        assert await session.over() == SessionEnded()


async def test_a_session_that_closes_during_the_greeting_is_said_to_be_closing(autojump_clock):
    async with scripted_host() as host:
        await host.resources.session.value.ref.ask(Close, False)
        with pytest.raises(Refusal) as refused:
            async with open_session(host.dial, "test"):
                pass
        assert refused.value.reason == "closing"


async def test_a_client_that_fell_behind_picks_up_where_it_was(autojump_clock):
    updates = []
    async with scripted_host(journal=True) as host, open_session(host.dial, "test") as session:
        await session.attach(updates.append)
        await host.agent.report(*[TextEvent("x")] * 5000)
        await trio.sleep(1)
        assert seqs(updates) == list(range(2, 5002))


async def test_an_event_too_large_to_send_is_made_up_for_by_a_snapshot(autojump_clock):
    async with scripted_host() as host, open_session(host.dial, "test") as session:
        await session.attach()
        await host.agent.report(TextEvent("x" * 2**23), TextEvent("the end"))
        await trio.sleep(1)
        assert session.mirror.model.main.entries[-1].text.endswith("xthe end")


async def test_a_request_past_the_line_limit_is_refused_before_it_is_sent(autojump_clock):
    async with scripted_host() as host, open_session(host.dial, "test") as session:
        with pytest.raises(Refusal, match="at most 4 MiB"):
            await session.call(Prompt("queue", "x" * 2**22))
