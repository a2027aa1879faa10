"""Two terminals on one session."""

from contextlib import asynccontextmanager

import trio

from craze.client.host_starter import StartedHost
from craze.client.transport import Unreachable
from craze.client.tui_launcher import Launcher
from craze.tui.headless import open_headless
from craze.tui.options import OpenFirst, TuiResult
from craze.tui.themes import DEFAULT, Theme
from tests.support.waiting import DEADLINE
from tests.tui.conftest import Tui


class BreakableHostStarter:
    """Hosting that joins another TUI's session, over a link that the test can cut."""

    def __init__(self, tui):
        self._dialer, self._streams = tui.headless.switcher.current.launched.dialer, []
        self._reconnected = trio.Event()
        self._reconnected.set()
        self.is_gone = False

    @asynccontextmanager
    async def host(self, request, env):
        yield StartedHost(self._dial, "")

    @asynccontextmanager
    async def _dial(self):
        await self._reconnected.wait()
        if self.is_gone:
            raise Unreachable("no route")
        async with self._dialer() as stream:
            self._streams.append(stream)
            yield stream

    async def cut(self):
        self._reconnected = trio.Event()
        await self._streams[-1].aclose()

    def reconnect(self):
        self._reconnected.set()


@asynccontextmanager
async def second(starter):
    launcher = Launcher(starter=starter, detached=False, workspace="/")
    async with open_headless(
        launcher, OpenFirst(), Theme(DEFAULT), (100, 60), wait_seconds=DEADLINE
    ) as other:
        await Tui(other).see("2 attached")
        yield Tui(other)


async def test_two_terminals_stay_identical_and_one_that_reconnects_misses_nothing(open_tui):
    async with open_tui(no_force=True, size=(100, 60)) as one:
        await one.play("run diff<enter><wait:idle>")
        async with second(starter := BreakableHostStarter(one)) as two:
            await one.play("run permission<enter><wait:card>")
            await two.play("<wait:card><down><enter><wait:idle>")
            await starter.cut()
            assert "attached" not in await two.see("Reconnecting…")
            await one.play(
                "<wait:idle><shift-tab>/rename shared<enter>run markdown<enter><wait:idle>"
            )
            starter.reconnect()
            script = "<wait:text:2 attached><wait:text:Step 1><wait:idle>"
            screens = [await tui.play(script) for tui in (two, one)]
            assert screens[0] == screens[1]
            assert "mode → plan" in screens[0]
            older = "craze: that session runs in an older craze; close it there"
            assert await two.quit("/exit<enter>") == TuiResult(0, (older,))


async def test_a_link_that_stays_down_ends_with_status_1(open_tui):
    async with open_tui() as one, second(starter := BreakableHostStarter(one)) as two:
        starter.is_gone = True
        await starter.cut()
        starter.reconnect()
        assert await two.quit() == TuiResult(1, ("craze: lost the session: no route",))
