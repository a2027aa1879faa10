"""`craze serve`: one session's host, run by hand."""

import os
from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.commands.serve_hosting import host
from craze.cli.flags.checks import exclusive
from craze.cli.flags.launch import NO_SESSION_FLAGS, Continue, SessionFlags
from craze.errors import UsageError
from craze.system import ids
from protocol.control.spawn import HostRequest

Load = Annotated[
    str | None, Parameter(help="Load a saved session, in its own directory.", metavar="ID")
]
Log = Annotated[str | None, Parameter(help="Log here instead of to stderr.", metavar="FILE")]
Hidden = Annotated[str | None, Parameter(show=False)]


async def serve(
    *,
    continue_: Continue = False,
    load: Load = None,
    log: Log = None,
    session: SessionFlags = NO_SESSION_FLAGS,
    host_id: Hidden = None,
    no_host_status: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    await host(partial(_from_flags, session, continue_, load, host_id or ids.host_id()), log)


def _from_flags(
    flags: SessionFlags, continue_: bool, load: str | None, host_id: str
) -> HostRequest:
    from craze.cli.settings import read_settings

    exclusive(continue_=continue_, load=load is not None)
    settings = read_settings(flags)
    if not settings.config.control_socket:
        why = settings.config.broken or "it is switched off"
        raise UsageError(f"a host can be reached only through its control socket, and {why}")
    if load is not None and not ids.is_session_id(load.partition(":")[0]):
        raise UsageError("--load must be a craze session id, or PROVIDER:SESSION")
    loading = continue_ or load is not None
    settings.warn("craze serve", loading=loading)
    if not loading:
        remembers = settings.remembers(settings.spec.provider)
        return replace(settings.new_request(), host_id=host_id, remember_provider=remembers)
    row = settings.row_to_load(load) if load else settings.row_to_continue()
    if flags.workspace and os.path.realpath(settings.workspace) != os.path.realpath(row.cwd):
        raise UsageError(f"--workspace does not apply: that session runs in {row.cwd}")
    settings.check_provider(row.provider)
    spec = replace(settings.spec, provider=row.provider)
    return HostRequest(host_id=host_id, load=row.id, spec=spec, agent_bin=settings.agent_bin)
