"""A prompt runs exactly once, and its result is its own."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import trio

from actors import Latest
from craze.cli.flags.checks import local_directory
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.send import MayHaveArrived, send_and_follow
from craze.client.locator import LocalLocator
from craze.client.transport import Unreachable
from protocol.control.commands import Stop
from tests.delegation.delegator import read


def send_ten(user, round_):
    prompts = [f"{round_} {number}" for number in range(10)]
    commands = [user.start("send", user.short, "--wait", prompt) for prompt in prompts]
    results = [read(command.finish(), 0) for command in commands]
    assert [result["message"] for result in results] == [f"echo: {each}" for each in prompts]
    assert sorted(each for each in user.prompts if each.startswith(round_)) == prompts
    assert len({result["turn"] for result in results}) == 10
    assert len(user.world.processes("craze serve")) == 1
    assert len(user.world.processes("craze-fake-agent")) == 1


@pytest.mark.long
def test_ten_sends_to_a_saved_session_share_one_host_also_after_a_kill(user):
    user.new("first")
    user.call(Stop())  # The sends may meet this host on its way out.
    send_ten(user, "saved")
    user.kill_host()
    send_ten(user, "killed")


class CutAtPrompt(trio.abc.Stream):
    """A connection that breaks as the prompt goes out: just before, or just after."""

    def __init__(self, stream, when):
        self._stream, self._when, self._is_cut = stream, when, False

    async def send_all(self, data):
        if b"session.prompt" not in data or self._when.was_cut:
            return await self._stream.send_all(data)
        self._when.was_cut = self._is_cut = True
        if self._when.delivers:
            await self._stream.send_all(data)
        return await self.aclose()

    async def receive_some(self, max_bytes=None):
        data = await self._stream.receive_some(max_bytes)
        return b"" if self._is_cut else data

    async def wait_send_all_might_not_block(self):
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self):
        await self._stream.aclose()


class FlakyPlace(LocalLocator):
    def __init__(self, *, delivers, comes_back):
        super().__init__(local_directory)
        self.delivers, self.comes_back, self.was_cut = delivers, comes_back, False

    async def find(self, wanted):
        located = await super().find(wanted)

        @asynccontextmanager
        async def dial():
            if self.was_cut and not self.comes_back:
                raise Unreachable("no route")
            async with located.dialer() as stream:
                yield CutAtPrompt(stream, self)

        return replace(located, dialer=dial)


def send_through(locator, user, text):
    return trio.run(send_and_follow, FollowContext(locator, Deadline(Latest(0))), user.short, text)


def test_a_connection_cut_at_the_prompt_never_runs_it_twice(user):
    user.new("first")
    for text, delivers in (("unsent", False), ("unanswered", True)):
        result = send_through(FlakyPlace(delivers=delivers, comes_back=True), user, text)
        assert (result.status, result.message) == ("completed", f"echo: {text}")
    with pytest.raises(MayHaveArrived, match=f"craze wait {user.short} follows the session"):
        send_through(FlakyPlace(delivers=True, comes_back=False), user, "lost")
    user.wait_for_text("echo: lost")
    assert user.prompts == ["first", "unsent", "unanswered", "lost"]


def test_a_flood_reaches_a_client_whole_and_in_order(user):
    assert user.new("flood 100000")["message"] == "".join(f"{n}\n" for n in range(100_000))
