"""The `open_tui` fixture: the real TUI in this process, over a real host and the fake agent."""

from contextlib import asynccontextmanager

import pytest

from craze.cli.flags.launch import SessionFlags
from craze.cli.open_tui import open_launcher
from craze.cli.resolved_flags import resolve_flags
from craze.store.config import load_config
from craze.tui.headless import WaitTimedOut, open_headless
from craze.tui.key_script import WaitStep, parse_script
from craze.tui.keymap import Keymap
from craze.tui.options import OpenFirst, OpenList, PickSaved
from craze.tui.themes import DEFAULT, Theme
from tests.support.waiting import DEADLINE
from tests.workspace.conftest import bubblewrap  # noqa: F401


class Tui:
    def __init__(self, headless):
        self.headless = headless

    @property
    def view(self):
        return self.headless.switcher.current.view

    @property
    def screen(self):
        return self.headless.screens.frame.text

    async def play(self, script):
        """Play a script of `craze frame`, and return the screen."""
        return await self.steps(*parse_script(script))

    async def steps(self, *steps):
        try:
            return (await self.headless.play(steps)).text
        except WaitTimedOut as stuck:
            raise AssertionError(f"{stuck}, on this screen:\n{self.screen}") from None

    async def see(self, text):
        return await self.steps(WaitStep("text", text))

    async def quit(self, script=""):
        await self.play(script)
        await self.see("\0")  # No screen shows it, and every wait ends when the TUI quits.
        return self.headless.result

    def where(self, text):
        """`X,Y` of the last place where the screen shows `text`."""
        rows = list(enumerate(self.screen.split("\n")))
        return next(f"{row.index(text)},{y}" for y, row in reversed(rows) if text in row)

    async def click(self, text):
        return await self.play(f"<click:{self.where(text)}>")


@pytest.fixture
def open_tui(world, monkeypatch):
    """Sessions run in this process too, unless `detach`. Other keywords are the command's flags."""
    fake_agent = world.env["PATH"].split(":")[1] + "/craze-fake-agent"
    (world.bin / "cursor-agent").symlink_to(fake_agent)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "VISUAL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(world.workspace)

    @asynccontextmanager
    async def opened(
        script="echo",
        *,
        size=(100, 30),
        first_screen=None,
        detach=False,
        continue_=False,
        wait=True,
        **flags,
    ):
        if script.startswith("grok-"):
            flags |= {"provider": "grok", "agent_bin": fake_agent}
        settings = {"CRAZE_FAKE_SCRIPT": script, "CRAZE_DETACH": str(int(detach))}
        for name, value in world.environment(settings).items():
            monkeypatch.setenv(name, value)
        config, resume = load_config(), isinstance(first_screen, PickSaved)
        settings = resolve_flags(SessionFlags(**flags), config)
        async with (
            open_launcher(
                settings, continue_=continue_, resume=resume, list_first=first_screen == OpenList()
            ) as launcher,
            open_headless(
                launcher,
                first_screen or OpenFirst(),
                Theme(DEFAULT),
                size,
                wait_seconds=DEADLINE,
                keys=Keymap(config.keys),
            ) as headless,
        ):
            tui = Tui(headless)
            if wait:
                await tui.steps(WaitStep("started"))
            yield tui

    return opened
