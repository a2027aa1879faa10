"""Opens the TUI for a command line: builds its launcher, runs it, and prints its last words."""

import os
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

from craze.agents.availability import provider_states
from craze.agents.providers import find_binary
from craze.cli.flags.launch import ScreenFlags
from craze.cli.resolved_flags import ResolvedFlags
from craze.cli.stderr import diagnostics_to, say, say_line
from craze.cli.usage_errors import one_of
from craze.client.find import host_of
from craze.client.host_starter import HostStarter, StartedHost, open_detached_starter
from craze.client.tui_launcher import Launcher, ProviderChoice
from craze.errors import Failure, UsageError
from craze.store.index_rules import IndexRow
from craze.store.index_selection import RESUME_ROWS, NoSavedSession
from craze.store.registry import live_hosts
from craze.tui.options import FirstScreen, TuiOptions
from craze.tui.themes import NAMES, find_theme
from protocol.control.spawn import HostRequest

_NOTES = 20


def check_screen(screen: ScreenFlags) -> None:
    """Raise `UsageError` for an unknown theme, or if there is no terminal."""
    if screen.theme and screen.theme.strip() and find_theme(screen.theme) is None:
        raise UsageError(f"--theme must be {one_of(NAMES)}")
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError("refusing to start TUI on a non-tty")


async def run_interface(
    launcher: Launcher,
    first_screen: FirstScreen,
    screen: ScreenFlags,
    *,
    host_status: bool = False,
    viewer: bool = False,
) -> int:
    """Run the TUI, print the lines that it leaves for the shell, and return its exit code."""
    from craze.tui.run import run_tui  # This import is slow, so the host starts before it.

    options = TuiOptions(
        first_screen=first_screen,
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
    resolved: ResolvedFlags,
    *,
    continue_: bool = False,
    resume: bool = False,
    list_first: bool = False,
    reporting_to: Collection[str] = (),
) -> AsyncIterator[Launcher]:
    """Build the TUI's launcher. If the command line names a session, it starts at once.

    Whatever can be refused is raised here, before a screen is drawn.
    """
    if resolved.choice.warning and not (continue_ or resume):  # The TUI shows the others.
        say(resolved.choice.warning)
    row = resolved.row_to_continue() if continue_ else None
    notes: list[str] = []
    saved_rows: Sequence[IndexRow] = ()
    find_importable = partial(_importable, resolved, notes) if resume else None
    if find_importable:
        try:
            saved_rows = resolved.rows_to_resume()
        except NoSavedSession:  # With nothing to show meanwhile, the agents are asked first.
            saved_rows, find_importable = await find_importable(), None
            if not saved_rows:
                for note in notes:
                    say(note)
                raise
    async with AsyncExitStack() as stack:
        hosting: HostStarter
        if resolved.config.detach:
            hosting = await stack.enter_async_context(open_detached_starter())
        else:
            hosting = stack.enter_context(open_in_process_starter(notes))
        launcher = Launcher(
            starter=hosting,
            detached=resolved.config.detach,
            workspace=resolved.workspace,
            spec=resolved.spec,
            agent_bin=resolved.agent_bin,
            named=row,
            saved_rows=saved_rows,
            find_importable=find_importable,
            provider_choices=partial(_provider_choices, resolved),
            check_provider=resolved.check_provider,
            given_flags=resolved.flags.given(),
            remembers=resolved.remembers,
            reporting_to=reporting_to,
            notes=notes,
        )
        running = host_of(live_hosts(), row) if row else None
        if row and running and running.ready and not running.stopping:
            await launcher.check_limits(running, row)
        if row or (resolved.choice.explicit and not (resume or list_first)):
            launcher.start_first_early()
        yield launcher


async def _importable(resolved: ResolvedFlags, notes: list[str]) -> list[IndexRow]:
    """The newest conversations here that began outside craze. Problems go into `notes`."""
    from craze.client.importing import ConversationFinder

    named = resolved.choice.provider if resolved.choice.explicit else None
    if named and not (named.kind == "acp" and named.resume_command and find_binary(named)):
        return []
    try:
        finder = ConversationFinder(resolved.config, named, notes.append)
        return (await finder.new_in(resolved.workspace))[:RESUME_ROWS]
    except Failure as failure:
        notes.append(str(failure))
        return []


def _provider_choices(resolved: ResolvedFlags) -> list[ProviderChoice]:
    own, agent_bin = resolved.spec.provider, resolved.agent_bin
    return [
        ProviderChoice(
            each.id, each.label, each.state, each.reason, each.fix, each.note, each.is_tour
        )
        for each in provider_states(resolved.config, "picker", agent_bin=agent_bin, own=own)
    ]


class InProcessStarter:
    """Runs sessions inside the TUI's own process, for `detach = false`."""

    def start_early(self, request: HostRequest, env: Mapping[str, str]) -> None:
        """Do nothing: in one process, a start cannot overlap with the TUI's imports."""

    @asynccontextmanager
    async def host(
        self, request: HostRequest, env: Mapping[str, str]
    ) -> AsyncIterator[StartedHost]:
        """Run a host for the block. `env` is for the agent's process alone."""
        from craze.host.launch import open_local_host

        async with open_local_host(request, env) as dialer:
            yield StartedHost(dialer, request.host_id, spawned=True, in_process=True)


@contextmanager
def open_in_process_starter(notes: list[str]) -> Iterator[InProcessStarter]:
    """Keep the session's latest warnings in `notes`. Printing them would spoil the screen."""

    def keep(line: str) -> None:
        if line not in notes:
            notes[:] = [*notes, line][-_NOTES:]

    with diagnostics_to(keep):
        yield InProcessStarter()
