"""How turns wait for their checkpoints, on a disk that takes its time."""

import trio

from craze.errors import Failure
from craze.session.checkpoints import RECORD_SECONDS
from craze.workspace.checkpoints.interface import CheckpointResult
from protocol.control.events import Err, ForeignTurn, ForeignTurnEvent
from protocol.control.workspace import Rewound
from tests.support.scripted_agent import Script, echo
from tests.support.scripted_host import scripted_host


class SlowDisk:
    """Its calls go into the agent's list, so that the order of the two shows."""

    def __init__(self, script, seconds=5, fault=""):
        self.calls, self.seconds, self.fault, self.note = script.calls, seconds, fault, ""

    async def _work(self, *call):
        await trio.sleep(self.seconds)
        if self.fault:
            raise Failure(self.fault)
        self.calls.append(call)

    def on_event(self, event):
        pass

    async def begin(self, turn, prompt):
        await self._work("begin", turn)
        return CheckpointResult(note=self.note)

    async def end(self, *, told=False):
        await self._work("end", told)
        self.note = "" if told else self.note
        return CheckpointResult(turn=41, files=("a.py",))

    async def rewind(self, call):
        await self._work("rewind", call.turn)
        self.note = "[rewound]"
        return Rewound(call.turn, 1, ("a.py",))


def slow_host(script, **disk):
    return scripted_host(script, checkpointer=SlowDisk(script, **disk))


async def test_no_end_is_published_and_no_prompt_sent_before_the_record(autojump_clock):
    async with slow_host(script := Script(on_prompt=echo)) as host:
        client = await host.attach()
        await client.prompt("a")
        await client.prompt("b")
        await trio.sleep(9)
        assert "turn ended" not in await client.story()
        assert (await client.call("session.state"))["activity"] == "working"
        await trio.sleep(60)
        assert str(await client.news()).count("'checkpoint': 41, 'files': ['a.py']") == 2
        assert script.calls == [
            *(("begin", 1), ("prompt", "a"), ("end", False)),
            *(("begin", 2), ("prompt", "b"), ("end", False)),
        ]


async def test_a_cancel_does_not_wait_for_the_first_record(autojump_clock):
    async with slow_host(script := Script(), seconds=60) as host:
        client = await host.attach()
        await client.prompt("a")
        assert (await client.call("session.cancel"))["outcome"] == "settled"
        assert trio.current_time() < 1
        await client.prompt("b")
        await trio.sleep(200)
        assert script.calls == [("begin", 1), ("end", False), ("begin", 2), ("prompt", "b")]


async def test_an_agent_that_has_stopped_is_not_ended_for_a_slow_record(autojump_clock):
    async with slow_host(script := Script(), seconds=30) as host:
        client = await host.attach()
        await client.prompt("a")
        await trio.sleep(31)
        for _ in range(2):
            assert (await client.call("session.cancel"))["turn"] == "turn-1"
            await trio.sleep(12)
        await trio.sleep(12)
        assert (await client.story())[-2:] == ["done cancelled", "turn ended"]
        assert (script.calls.count(("cancel", None)), host.agent.alive) == (1, True)


async def test_the_turn_of_an_agent_that_dies_is_recorded(autojump_clock):
    async with slow_host(script := Script()) as host:
        client = await host.attach()
        await client.prompt("a")
        await trio.sleep(6)
        host.agent.die("crashed")
        await trio.sleep(6)
        assert (await client.call("session.state"))["err"] == "crashed"
        assert script.calls[-1] == ("end", False)


async def test_a_rewind_is_refused_in_a_turn_and_holds_back_the_next(autojump_clock):
    async with slow_host(script := Script(on_prompt=echo)) as host, trio.open_nursery() as tasks:
        client, other = await host.attach(), await host.connect()
        await client.prompt("a")
        assert await client.call("workspace.rewind", turn=1) == "in_turn"
        await trio.sleep(11)
        del script.calls[:]
        tasks.start_soon(lambda: other.call("workspace.rewind", turn=1))
        await trio.sleep(1)
        assert await client.call("workspace.rewind", turn=1) == "busy"
        for text in ("/compact", "b", "c"):
            await client.prompt(text)
        await trio.sleep(60)
        assert script.calls[:2] == [("rewind", 1), ("begin", 2)]
        assert script.prompts == ["/compact", "[rewound]\n\nb", "c"]
        assert "put 1 file back as before turn 1: a.py" in str(await client.news())


async def test_work_that_the_agent_begins_by_itself_is_part_of_the_last_turn(autojump_clock):
    async with slow_host(script := Script(on_prompt=echo), seconds=0) as host:
        await (await host.attach()).prompt("a")
        for running in (True, False):
            await trio.sleep(1)
            await host.agent.report(ForeignTurnEvent(ForeignTurn("wake", running=running)))
        await trio.sleep(1)
        assert script.calls[3:] == [("begin", 1), ("end", False)]


async def test_a_full_or_hung_disk_costs_the_checkpoint_and_not_the_turn(autojump_clock):
    for disk, said in (({"fault": "no space"}, "no space"), ({"seconds": 999}, "recording took")):
        async with slow_host(Script(on_prompt=echo), **disk) as host:
            client = await host.attach()
            await client.prompt("a")
            await client.prompt("b")
            await trio.sleep(4 * RECORD_SECONDS + 1)
            news = str(await client.news())
            assert news.count("'phase': 'ended'") == 2
            assert news.count(f"no checkpoint: {said}") == 1


async def test_without_checkpoints_their_methods_are_refused(autojump_clock):
    async with scripted_host() as host:
        client = await host.connect()
        assert await client.call("workspace.rewind", turn=1) == "checkpoints_unsupported"
        assert await client.call("workspace.diff") == "checkpoints_unsupported"
        assert await client.call("workspace.rewind") == "bad_request"


async def test_a_row_that_crossed_a_short_wake_runs_although_the_wake_ended_first(autojump_clock):
    async with slow_host(script := Script()) as host:
        client = await host.attach()
        await client.prompt("a")
        await client.prompt("b")
        await trio.sleep(6)
        await host.agent.end()
        await trio.sleep(11)
        await host.agent.report(ForeignTurnEvent(ForeignTurn("wake", running=True)))
        answer = await host.agent.ask()
        await host.agent.end(error=Err("in a turn of its own", "foreign_turn"))
        await trio.sleep(1)
        assert not answer.answered, "the wake's ask is not the refused turn's to end"
        await host.agent.report(ForeignTurnEvent(ForeignTurn("wake")))
        await trio.sleep(30)
        assert script.prompts == ["a", "b", "b"]
