"""Agents that misbehave: noise, huge and broken text, late messages, and deaths."""

import os
from dataclasses import replace

import psutil
import pytest
import trio
import trio.testing

from craze.agents.acp.handshake import SLOW_SECONDS
from craze.agents.interface import AgentReady, Diagnostic, TurnEnded
from craze.agents.process import LINE_LIMIT
from protocol.codec import encode
from protocol.control.errors import Refusal
from protocol.control.events import Err, Event, ToolEvent
from protocol.control.limits import EVENT_BYTES
from protocol.control.settings import Setting
from protocol.text import KIB, size
from tests.agents.acp.canned import canned, chunk
from tests.agents.driver import fake, launched, standing_in, started


def python(source):
    return standing_in(fake("echo"), "-S", "-c", source)


async def test_noise_is_logged_and_never_taken_for_a_reply(world):
    async with started(world, fake("noise")) as run:
        assert await run.turn() == TurnEnded("end_turn")
    assert run.said == "echo: hi"
    assert "not ACP, ignored: 42" in [note.line for note in run.of(Diagnostic)]


async def test_the_unknown_is_refused_or_ignored(world):
    async with started(world, fake("unknown")) as run:
        assert await run.turn() == TurnEnded("end_turn")
    assert "-32601" in run.said


async def test_messages_of_the_wrong_shape_cost_only_themselves(world):
    turn = [
        {"method": "session/update", "params": 7},
        {"sessionUpdate": "tool_call", "toolCallId": 5},
        {"sessionUpdate": "agent_message_chunk", "content": "bare"},
        {"sessionUpdate": ["a list"]},
        {"method": "session/update", "params": {"sessionId": "other", "update": chunk("x")}},
        {"id": 0, "method": "session/request_permission", "params": {}},
    ]
    async with started(world, canned(turn=turn)) as run:
        assert await run.turn() == TurnEnded("end_turn")
    assert run.said.startswith("answer: ")
    assert run.reported("answer")["code"] == -32602


@pytest.mark.parametrize(("script", "resume"), [("huge-tool", ""), ("load-huge", "old")])
async def test_a_huge_tool_result_is_clipped(world, script, resume):
    async with started(world, fake(script), resume=resume) as run:
        if not resume:
            await run.turn()
    [tool] = run.tools
    assert tool.status == "completed"
    assert tool.output.truncated
    assert len(encode(ToolEvent(tool))) < 16 * KIB


async def test_an_endless_line_is_a_named_error(world):
    assert LINE_LIMIT >= 64 * KIB * KIB
    async with started(world, fake("endless-line")) as run:
        await run.begin()
        assert (await run.failed()).message == "the agent sent a line of more than 64 MiB"
    assert not world.processes()


async def test_text_that_comes_a_byte_at_a_time_is_whole(world):
    async with started(world, fake("bytewise")) as run:
        await run.turn()
    assert run.said == "日本語🙂"


@pytest.mark.parametrize(("script", "replaced"), [("surrogate", True), ("emoji", False)])
async def test_every_event_encodes_and_fits(world, script, replaced):
    async with started(world, fake(script)) as run:
        await run.turn()
    lines = [repr(event).encode() for event in run.of(Event)]
    assert max(len(encode(event)) for event in run.of(Event)) < EVENT_BYTES
    assert not any(b"\\ud83d" in line for line in lines)
    assert any("\ufffd".encode() in line for line in lines) == replaced
    assert size(run.tools[0].content_text) <= 2 * KIB


async def test_a_chunk_after_the_reply_is_kept_and_not_waited_for(world):
    gate = world.fifo()
    async with started(world, fake("late-chunk"), env={"CRAZE_FAKE_GATE": gate}) as run:
        await run.turn()
        assert run.said == "early "
        await trio.to_thread.run_sync(world.release, gate)
        await run.wait_for_text("early late")


async def test_an_old_tool_is_updated_whole_in_the_next_turn(world):
    async with started(world, fake("old-tool")) as run:
        await run.turn()
        [before] = run.tools
        await run.turn()
    assert before.status != "completed"
    assert (run.tools[0].status, run.tools[0].title) == ("completed", before.title)


@pytest.mark.parametrize("script", ["crash", "crash-child"])
async def test_the_exit_ends_the_wait_with_the_last_words(world, script):
    async with started(world, fake(script)) as run:
        await run.begin()
        failure = await run.failed()
        with pytest.raises(Refusal, match="has exited"):
            await run.agent.change(Setting("mode", "plan"), "")
    assert run.said.startswith("about to crash")
    assert (failure.error_class, failure.code) == ("agent_exit_status", 3)
    assert failure.message.startswith("acp: agent exited: exit status 3: fake agent")
    assert not world.processes()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "acp: agent exited"),
        ("import os; os.kill(os.getpid(), 9)", "acp: agent exited: signal: killed"),
        (
            "import sys; sys.exit('\\x1b[31mone\\n\\n two')",
            "acp: agent exited: exit status 1: one / two",
        ),
    ],
)
async def test_an_agent_that_dies_at_the_start(world, source, message):
    async with launched(world, python(source)) as run:
        assert (await run.failed()).message == message


async def test_a_flood_on_stderr_is_drained_and_bounded(world):
    source = "import sys; sys.stderr.write(('x' * 999 + '\\n') * 5000); sys.exit('the end')"
    async with launched(world, python(source)) as run:
        message = (await run.failed()).message
    assert message.endswith("the end")
    assert size(message) < 600
    assert run.diagnostics[-1] == "agent_stderr_dropped"
    assert len(run.diagnostics) < 1100


async def test_programs_that_cannot_run(world):
    (text := world.bin / "notes").write_text("no program")
    lost = world.program("lost", "#!/no/such/interpreter\n")
    for program, said in ((text, "is not an executable file"), (lost, "interpreter")):
        async with launched(world, replace(fake("echo"), programs=(str(program),))) as run:
            assert said in (await run.failed()).message


async def test_start_failures_name_their_cause(world):
    login = "acp: authenticate: Authentication required; to log in, run `cursor-agent login`"
    async with launched(world, fake("authfail")) as run:
        assert await run.failed() == Err(login, "auth", -32000)
    async with launched(world, fake("wrong-version")) as run:
        assert "version 99" in (await run.failed()).message
    refused = {"session/new": [{"error": {"code": -32000, "message": "Log in"}}]}
    ways = {"authMethods": [{"id": "t", "type": "terminal", "args": ["--login"]}]}
    async with launched(world, canned(greeting=ways, replies=refused)) as run:
        assert (await run.failed()).message.endswith("run `craze auth login --agent other`")


async def test_a_slow_start_shows_its_stderr_and_can_be_given_up(world, mock_clock):
    mock_clock.rate = 1
    async with launched(world, fake("silent-init")) as run:
        [line] = await run.until(lambda: run.of(Diagnostic))
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(SLOW_SECONDS)
        await run.until(lambda: len(run.notices) == 2)
    assert run.notices == [
        "cursor has not answered after 8 s; still waiting",
        f"cursor: {line.line}",
    ]
    assert not run.of(AgentReady)
    assert not world.processes()


async def test_an_initialize_answered_after_minutes_still_starts(world, mock_clock):
    mock_clock.rate, gate = 1, world.fifo()
    async with launched(world, fake("slow-init"), env={"CRAZE_FAKE_GATE": gate}) as run:
        await run.has_read("initialize")
        mock_clock.jump(600)
        await trio.to_thread.run_sync(world.release, gate)
        await run.until(lambda: run.of(AgentReady))
        assert await run.turn() == TurnEnded("end_turn")


async def test_the_agent_knows_its_session_and_no_outer_agent(world, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    async with started(world, fake("echo")):
        [process] = world.processes()
        environment, directory = process.environ(), process.cwd()
        assert os.getpgid(process.pid) == process.pid
    assert (environment["CRAZE_SESSION_ID"], directory) == ("craze-1", str(world.workspace))
    assert "CLAUDECODE" not in environment
    assert not psutil.pid_exists(process.pid)
