"""Handing the terminal to the TUI, and saying afterwards what it had to say."""

import os
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

from craze.agents.availability import provider_states
from craze.cli.flags.launch import ScreenFlags
from craze.cli.resolved_flags import ResolvedFlags
from craze.cli.stderr import diagnostics_to, say, say_line
from craze.cli.usage_errors import one_of
from craze.client.find import host_of
from craze.client.host_starter import HostStarter, StartedHost, open_detached_starter
from craze.client.launcher import Launcher, ProviderChoice
from craze.errors import UsageError
from craze.store.registry import live_hosts
from craze.tui.options import FirstScreen, TuiOptions
from craze.tui.themes import NAMES, find_theme
from protocol.control.spawn import HostRequest

_NOTES = 20


def check_screen(screen: ScreenFlags) -> None:
    if screen.theme and screen.theme.strip() and find_theme(screen.theme) is None:
        raise UsageError(f"--theme must be {one_of(NAMES)}")
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError("refusing to start TUI on a non-tty")


async def run_interface(
    launcher: Launcher,
    opening: FirstScreen,
    screen: ScreenFlags,
    *,
    host_status: bool = False,
    viewer: bool = False,
) -> int:
    from craze.tui.run import run_tui  # The slowest import, so a host is started before it.

    options = TuiOptions(
        first_screen=opening,
        workspace=launcher.workspace,
        theme=screen.theme,
        mouse=not screen.no_mouse,
        background=not screen.no_background,
        host_status=host_status,
        viewer=viewer,
    )
    try:
        result = await run_tui(options, launcher)
    finally:
        for note in launcher.notes:
            say(note)
    for line in result.lines:
        say_line(line)
    return result.exit_code


@asynccontextmanager
async def open_launcher(
    settings: ResolvedFlags,
    *,
    continue_: bool = False,
    resume: bool = False,
    reporting_to: Collection[str] = (),
) -> AsyncIterator[Launcher]:
    """A launcher whose first session, if the command line names one, is already starting.

    Raises for all that can be refused before a screen is drawn.
    """
    if settings.choice.warning and not (continue_ or resume):  # The TUI shows the config's.
        say(settings.choice.warning)
    row = settings.row_to_continue() if continue_ else None
    notes: list[str] = []
    async with AsyncExitStack() as stack:
        hosting: HostStarter
        if settings.config.detach:
            hosting = await stack.enter_async_context(open_detached_starter())
        else:
            hosting = stack.enter_context(open_local_hosting(notes))
        launcher = Launcher(
            starter=hosting,
            detached=settings.config.detach,
            workspace=settings.workspace,
            spec=settings.spec,
            agent_bin=settings.agent_bin,
            named=row,
            saved_rows=settings.rows_to_resume() if resume else (),
            provider_choices=partial(_provider_choices, settings),
            check_provider=settings.check_provider,
            given_flags=settings.flags.given(),
            remembers=settings.remembers,
            reporting_to=reporting_to,
            notes=notes,
        )
        running = host_of(live_hosts(), row) if row else None
        if row and running and running.ready and not running.stopping:
            await launcher.check_limits(running, row)
        if row or (settings.choice.explicit and not resume):
            launcher.start_first_early()
        yield launcher


def _provider_choices(settings: ResolvedFlags) -> list[ProviderChoice]:
    own, agent_bin = settings.spec.provider, settings.agent_bin
    return [
        ProviderChoice(
            each.id, each.label, each.state, each.reason, each.fix, each.note, each.is_tour
        )
        for each in provider_states(settings.config, "picker", agent_bin=agent_bin, own=own)
    ]


class LocalHosting:
    def start_early(self, request: HostRequest, env: Mapping[str, str]) -> None:
        """One process has nothing to overlap with."""

    @asynccontextmanager
    async def host(
        self, request: HostRequest, env: Mapping[str, str]
    ) -> AsyncIterator[StartedHost]:
        """Only an agent's process gets `env`. The session itself has this process's."""
        from craze.host.launch import open_local_host

        async with open_local_host(request, env) as dialer:
            yield StartedHost(dialer, request.host_id, spawned=True, in_process=True)


@contextmanager
def open_local_hosting(notes: list[str]) -> Iterator[LocalHosting]:
    """A session's diagnostics would tear the screen, so the last of them are kept in `notes`."""

    def keep(line: str) -> None:
        if line not in notes:
            notes[:] = [*notes, line][-_NOTES:]

    with diagnostics_to(keep):
        yield LocalHosting()
