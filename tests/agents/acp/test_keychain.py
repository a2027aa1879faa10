"""Starting an agent that needs the macOS keychain, from outside the login session."""

import ctypes
from types import SimpleNamespace

import pytest

from craze.system import login_session
from tests.agents.driver import fake, started


@pytest.fixture
def over_ssh_to_a_mac(monkeypatch):
    security = SimpleNamespace(SessionGetInfo=lambda *_: 0)  # It sets no attribute.
    monkeypatch.setattr(login_session, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: security)


@pytest.mark.parametrize(("script", "warnings"), [("echo", 1), ("grok-echo", 0)])
async def test_it_is_warned_of_and_starts_all_the_same(world, over_ssh_to_a_mac, script, warnings):
    async with started(world, fake(script)) as run:
        await run.turn()
    assert [text.partition(":")[0] for text in run.notices] == [
        "cursor may not start here"
    ] * warnings
