"""Giving up on a session that is still starting."""

from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing

from actors import Latest, open_tasks
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.send import NewTask, start_and_follow
from craze.client.locator import HostAddress
from craze.client.session import open_session
from craze.client.transport import Unreachable
from craze.errors import Failure
from protocol import jsonrpc
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec


class SlowMachine:
    def __init__(self, flags):
        self.flags = flags

    async def start(self, directory, spec, title, prompt):
        await trio.sleep_forever()


@pytest.mark.parametrize(
    ("flags", "fate"),
    [
        ("", "it started was stopped"),
        (" --machine box", "may still start there, and will idle out"),
    ],
)
async def test_only_a_local_start_is_said_to_be_stopped(autojump_clock, flags, fate):
    context = FollowContext(SlowMachine(flags), Deadline(Latest(0), at=5))
    with pytest.raises(Failure, match=f"^timed out before the prompt was sent; .*{fate}$"):
        await start_and_follow(context, NewTask(None, LaunchSpec()), "task")


@asynccontextmanager
async def dial_full_host():
    async def refuse():
        hello = jsonrpc.parse(bytes(await theirs.receive_some()))
        error = Refusal("busy", "no room").to_error()
        await theirs.send_all(jsonrpc.frame(jsonrpc.ErrorResponse(hello.id, error)))

    ours, theirs = trio.testing.memory_stream_pair()
    async with open_tasks() as tasks:
        tasks.start_soon(refuse)
        yield ours


class FullMachine:
    flags = ""

    async def start(self, directory, spec, title, prompt):
        return HostAddress("session", "host", dial_full_host)


async def test_a_host_without_room_counts_as_unreachable_so_that_callers_try_again():
    with pytest.raises(Unreachable, match=r"^no room$"):
        async with open_session(dial_full_host, "cli"):
            pass


async def test_a_host_without_room_is_not_said_to_be_stopped(autojump_clock):
    context = FollowContext(FullMachine(), Deadline(Latest(0), at=5))
    with pytest.raises(Failure, match="no room; the session it started could not be stopped"):
        await start_and_follow(context, NewTask(None, LaunchSpec()), "task")
