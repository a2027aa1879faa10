"""`craze serve`: one session's host, run by hand or spawned by another craze."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags import NO_SESSION_FLAGS, Continue, SessionFlags, exclusive
from craze.client.detached import HOST_MARK, ReadyPipe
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
    request: Hidden = None,
    host_id: Hidden = None,
    no_host_status: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    pipe = ReadyPipe(HOST_MARK)

    def announce(line: ReadyLine) -> None:
        pipe.announce(encode(line))

    try:
        if request is None:
            wanted = _from_flags(session, continue_, load, host_id or ids.host_id())
        else:
            wanted = _from_spawner(request)
        start_logging(
            _log_file(log, wanted.host_id, pipe.was_spawned), take_stderr=pipe.was_spawned
        )
    except Failure as error:
        announce(ReadyLine(ok=False, error=str(error), refused=isinstance(error, UsageError)))
        raise
    from craze.host.launch import serve as run_host

    sweep_logs()
    await run_host(wanted, announce)


def _from_spawner(request: str) -> HostRequest:
    try:
        wanted = decode(HostRequest, os.fsencode(request))
    except DecodeError as error:
        raise UsageError(f"--request is malformed: {error}") from None
    return replace(wanted, host_id=_checked(wanted.host_id))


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
        return replace(
            settings.new_request(), host_id=_checked(host_id), remember_provider=remembers
        )
    row = settings.row_to_load(load) if load else settings.row_to_continue()
    if flags.workspace and os.path.realpath(settings.workspace) != os.path.realpath(row.cwd):
        raise UsageError(f"--workspace does not apply: that session runs in {row.cwd}")
    settings.check_provider(row.provider)
    spec = replace(settings.spec, provider=row.provider)
    return HostRequest(
        host_id=_checked(host_id), load=row.id, spec=spec, agent_bin=settings.agent_bin
    )


def _checked(host_id: str) -> str:
    if not ids.is_host_id(host_id):
        raise UsageError("a host id is 12 lowercase hex digits")
    return host_id


def _log_file(given: str | None, host_id: str, was_spawned: bool) -> Path | None:
    if not given:
        return log_path(host_id) if was_spawned else None
    path = Path(os.path.realpath(given))
    # The sweep there goes by a log's name to tell whether its host still runs.
    if str(path.parent) == os.path.realpath(cache_path("host-logs")) and path != log_path(host_id):
        raise UsageError("--log must be outside the directory of host logs")
    return path
