"""`craze integration`: search the other services that the profile names."""

from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.flags.forge import NO_FORGE_FLAGS, ForgeFlags
from craze.cli.output.table import aligned
from craze.runner.forge_tools import requests as rq
from craze.system.terminal_text import row_text

integration = App(name="integration", version_flags=())


@integration.command(name="list", sort_key=1)
async def list_integrations(*, flags: ForgeFlags = NO_FORGE_FLAGS) -> None:
    """List the services that can be searched."""
    await flags.show(rq.ListIntegrations(), rq.Integrations, _table)


@integration.command(sort_key=2)
async def search(
    service: Annotated[str, Parameter(help="The integration's name.")],
    query: Annotated[str, Parameter(help="What to look for.")],
    /,
    *,
    flags: ForgeFlags = NO_FORGE_FLAGS,
) -> None:
    """Print what a service finds."""
    await flags.show(rq.SearchIntegration(service, query), rq.IntegrationResults, _results)


def _table(listed: rq.Integrations) -> str:
    rows = [
        (row_text(each.name), "ready" if each.ready else "not set up", row_text(each.description))
        for each in listed.integrations
    ]
    return aligned([("NAME", "STATE", "DESCRIPTION"), *rows]) if rows else "no integrations\n"


def _results(found: rq.IntegrationResults) -> str:
    return f"{found.text or 'nothing was found'}\n"
