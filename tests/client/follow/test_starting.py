"""Giving up on a session that is still starting."""

import pytest
import trio

from actors import Latest
from craze.client.follow.errand import Errand
from craze.client.follow.patience import Patience
from craze.client.follow.starting import NewSession, start_and_follow
from craze.errors import Failure
from protocol.control.launch import LaunchSpec


class SlowMachine:
    def __init__(self, flags):
        self.flags = flags

    async def start(self, directory, spec, title):
        await trio.sleep_forever()


@pytest.mark.parametrize(
    ("flags", "fate"),
    [
        ("", "it started was stopped"),
        (" --machine box", "may still start there, and will idle out"),
    ],
)
async def test_only_a_local_start_is_said_to_be_stopped(autojump_clock, flags, fate):
    errand = Errand(SlowMachine(flags), Patience(Latest(0), deadline=5))
    with pytest.raises(Failure, match=f"^timed out before the prompt was sent; .*{fate}$"):
        await start_and_follow(errand, NewSession(None, LaunchSpec()), "task")
