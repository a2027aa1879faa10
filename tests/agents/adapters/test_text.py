"""A plain command as an agent."""

import json

import pytest
import trio

from craze.agents.interface import TurnEnded
from craze.agents.providers import Provider
from tests.agents.driver import launched, needs_sandbox, standing_in, started

ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:] + [sys.stdin.read()]))"


def command(source, *arguments):
    return standing_in(Provider("say", "say", kind="text"), "-S", "-c", source, *arguments)


@pytest.mark.parametrize(
    ("configured", "prompt", "given"),
    [
        (["-a"], "$(touch x); `y` > z", ["-a", "$(touch x); `y` > z"]),
        (["{prompt}", "x{prompt}", "{prompt}"], "hi", ["hi", "x{prompt}", "{prompt}"]),
        ([], "--delete", [" --delete"]),
    ],
)
async def test_the_prompt_is_one_argument_and_meets_no_shell(world, configured, prompt, given):
    async with started(world, command(ARGUMENTS, *configured)) as run:
        assert await run.turn(prompt) == TurnEnded("end_turn")
    assert json.loads(run.said) == [*given, ""]
    assert list(world.workspace.iterdir()) == []


async def test_a_character_split_between_reads_is_whole(world):
    gate = world.fifo()
    source = f"""import os
os.write(1, b'a\\xf0\\x9f')
open('{gate}').read(1)
os.write(1, b'\\x99\\x82')"""
    async with started(world, command(source)) as run:
        await run.begin()
        await run.wait_for_text("a")
        await trio.to_thread.run_sync(world.release, gate)
        await run.ended()
    assert run.said == "a🙂"


async def test_failures_cost_one_turn_each(world):
    async with started(world, command("import sys; sys.exit(sys.argv[1].strip() or None)")) as run:
        assert (await run.turn("boom")).error.message == "say: agent exited: exit status 1: boom"
        assert "too long" in (await run.turn("x" * 3_000_000)).error.message
        assert await run.turn(" ") == TurnEnded("end_turn")
    assert run.notices == ["the agent ended the turn without any output"]


async def test_the_exit_ends_the_turn_although_a_child_holds_the_pipe(world):
    shell = Provider("sh", "sh", ("sh",), ("-c", "sleep 600 & echo ok"), kind="text")
    async with started(world, shell) as run:
        assert await run.turn() == TurnEnded("end_turn")
        assert (run.said, world.processes()) == ("ok\n", [])


async def test_a_cancel_ends_the_process_and_not_the_session(world):
    async with started(
        world, command("import time; print('on', flush=True); time.sleep(600)")
    ) as run:
        for turns in (1, 2):
            await run.begin()
            await run.wait_for_text("on\n" * turns)
            await run.agent.cancel()
            assert await run.ended() == TurnEnded("cancelled")
            assert not world.processes()


@pytest.mark.parametrize("spec", [{"profile": "standard"}, {"permission_mode": "prompt"}])
async def test_it_cannot_ask(world, spec):
    async with launched(world, command(""), **spec) as run:
        assert "cannot be used with provider say" in (await run.failed()).message


@needs_sandbox
@pytest.mark.parametrize("spec", [{"profile": "read-only"}, {"mode": "ask"}, {"mode": "plan"}])
async def test_it_is_confined_where_nothing_may_change(world, spec):
    (world.workspace / "f").write_text("kept")
    async with started(world, command("print(open('f').read()); open('f', 'w')"), **spec) as run:
        assert (await run.turn()).error
    assert (run.said, (world.workspace / "f").read_text()) == ("kept\n", "kept")
