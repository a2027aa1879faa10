"""When the screen is redrawn."""

from types import SimpleNamespace

import trio

from actors import open_tasks
from craze.tui.frame import Frame
from craze.tui.keymap import Keymap
from craze.tui.screens import ScreenManager
from craze.tui.themes import DEFAULT, Theme


async def test_a_flood_is_drawn_thirty_times_a_second_and_rest_not_at_all(autojump_clock):
    screens, times = ScreenManager(Keymap(), Theme(DEFAULT), trio.current_time), []
    screens.display = SimpleNamespace(size=(80, 24), draw=lambda *_: times.append(screens.now()))
    screens.show(SimpleNamespace(least_rows=1, render=lambda _: Frame()))
    async with open_tasks() as tasks:
        tasks.start_soon(screens.redraw_loop)
        for _ in range(500):
            await trio.sleep(0.002)
            screens.invalidate()
        await trio.sleep(3600)
    assert 30 <= len(times) <= 32
    assert 1 <= times[-1] < 1.1
