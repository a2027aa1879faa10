"""Building the TUI's launcher from a command line."""

from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from craze.cli.settings import ResolvedFlags
from craze.cli.stderr import say
from craze.client.find import host_of
from craze.client.host_starter import HostStarter, open_detached_starter
from craze.client.launcher import Launcher, ProviderChoice
from craze.store.registry import live_hosts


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
            from craze.cli.terminal.in_process import open_local_hosting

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
    from craze.agents.availability import provider_states

    own, agent_bin = settings.spec.provider, settings.agent_bin
    return [
        ProviderChoice(
            each.id, each.label, each.state, each.reason, each.fix, each.note, each.is_tour
        )
        for each in provider_states(settings.config, "picker", agent_bin=agent_bin, own=own)
    ]
