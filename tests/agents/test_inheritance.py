"""What an agent inherits when its session runs inside the command that started it."""

import pytest

from craze.cli.flags.launch import SessionFlags
from craze.cli.open_tui import open_launcher
from craze.cli.resolved_flags import resolve_flags
from craze.client.session import open_session

MULTIPLEXERS = {"HERDR_ENV", "HERDR_PANE_ID", "ROOST_AGENT_HOOK"}


@pytest.mark.parametrize(
    ("reporting_to", "kept"), [([], MULTIPLEXERS), (["herdr", "roost"], {"HERDR_PANE_ID"})]
)
async def test_its_status_hooks_are_off_only_while_craze_reports(
    world, monkeypatch, reporting_to, kept
):
    for name, value in world.environment(dict.fromkeys(MULTIPLEXERS, "1")).items():
        monkeypatch.setenv(name, value)
    world.config("detach = false")
    settings = resolve_flags(SessionFlags(workspace=str(world.workspace), provider="demo"))
    async with (
        open_launcher(settings, reporting_to=reporting_to) as launcher,
        launcher.first() as launched,
        open_session(launched.dialer, "tui") as session,
    ):
        await session.attach()
        [agent] = world.processes("craze.fake_agent")
        assert MULTIPLEXERS & agent.environ().keys() == kept
