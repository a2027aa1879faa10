"""`craze serve`: run one session's host, by hand or for the craze that spawned it."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive
from craze.cli.flags.launch import NO_SESSION_FLAGS, Continue, SessionFlags
from craze.cli.resolved_flags import resolve_flags
from craze.client.detached_process import HOST_MARK, ReadyPipe
from craze.errors import Failure, UsageError
from craze.store.host_logs import log_path, start_logging, sweep_logs
from craze.store.paths import cache_path
from craze.system import ids
from protocol.codec import DecodeError, decode, encode
from protocol.control.spawn import HostRequest, ReadyLine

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
    request: Hidden = None,
) -> None:
    # `--request` is how one craze starts another. Its JSON takes the place of the other flags.
    if request is not None:
        await host(partial(_from_json, request), None)
    else:
        await host(partial(_from_flags, session, continue_, load, host_id or ids.host_id()), log)


def _from_flags(
    flags: SessionFlags, continue_: bool, load: str | None, host_id: str
) -> HostRequest:
    """Build the host's request from the command line. Raises `Failure`."""
    exclusive(continue_=continue_, load=load is not None)
    resolved = resolve_flags(flags)
    if not resolved.config.control_socket:
        why = resolved.config.broken or "it is switched off"
        raise UsageError(f"a host can be reached only through its control socket, and {why}")
    if load is not None and not ids.is_session_id(load.partition(":")[0]):
        raise UsageError("--load must be a craze session id, or PROVIDER:SESSION")
    loading = continue_ or load is not None
    resolved.warn("craze serve", loading=loading)
    if not loading:
        remembers = resolved.remembers(resolved.spec.provider)
        return replace(resolved.new_request(), host_id=host_id, remember_provider=remembers)
    row = resolved.row_to_load(load) if load else resolved.row_to_continue()
    if flags.workspace and os.path.realpath(resolved.workspace) != os.path.realpath(row.cwd):
        raise UsageError(f"--workspace does not apply: that session runs in {row.cwd}")
    resolved.check_provider(row.provider)
    spec = replace(resolved.spec, provider=row.provider)
    return HostRequest(host_id=host_id, load=row.id, spec=spec, agent_bin=resolved.agent_bin)


def _from_json(request: str) -> HostRequest:
    try:
        return decode(HostRequest, os.fsencode(request))
    except DecodeError as error:
        raise UsageError(f"--request is malformed: {error}") from None


async def host(read_request: Callable[[], HostRequest], log: str | None) -> None:
    """Start the log and run the host. A spawner learns of a bad request through the ready pipe."""
    pipe = ReadyPipe(HOST_MARK)

    def announce(line: ReadyLine) -> None:
        pipe.announce(encode(line))

    try:
        request = read_request()
        if not ids.is_host_id(request.host_id):
            raise UsageError("a host id is 12 lowercase hex digits")
        log_file = _log_file(log, request.host_id, pipe.was_spawned)
        start_logging(log_file, take_stderr=pipe.was_spawned)
    except Failure as error:
        announce(ReadyLine(ok=False, error=str(error), refused=isinstance(error, UsageError)))
        raise
    from craze.host import launch  # It imports sqlite3, which `--help` does not need.

    sweep_logs()
    await launch.serve(request, announce)


def _log_file(given: str | None, host_id: str, was_spawned: bool) -> Path | None:
    """Choose the host's log file. None means stderr."""
    if not given:
        return log_path(host_id) if was_spawned else None
    path = Path(os.path.realpath(given))
    # `sweep_logs` tells by a log's name whether its host runs, so it could delete any other file.
    if str(path.parent) == os.path.realpath(cache_path("host-logs")) and path != log_path(host_id):
        raise UsageError("--log must be outside the directory of host logs")
    return path
