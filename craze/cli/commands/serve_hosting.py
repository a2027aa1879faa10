"""Becoming a host: its log, its answer to a spawner, and then the host itself."""

import os
from collections.abc import Callable
from pathlib import Path

from craze.client.detached import HOST_MARK, ReadyPipe
from craze.errors import Failure, UsageError
from craze.store.host_logs import log_path, start_logging, sweep_logs
from craze.store.paths import cache_path
from craze.system import ids
from protocol.codec import DecodeError, decode, encode
from protocol.control.spawn import HostRequest, ReadyLine


async def host_for_spawner(request: str) -> None:
    """`craze serve --request JSON`, which is how one craze starts another."""

    def read_request() -> HostRequest:
        try:
            return decode(HostRequest, os.fsencode(request))
        except DecodeError as error:
            raise UsageError(f"--request is malformed: {error}") from None

    await host(read_request, None)


async def host(read_request: Callable[[], HostRequest], log: str | None) -> None:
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
    from craze.host.launch import serve

    sweep_logs()
    await serve(request, announce)


def _log_file(given: str | None, host_id: str, was_spawned: bool) -> Path | None:
    if not given:
        return log_path(host_id) if was_spawned else None
    path = Path(os.path.realpath(given))
    # The sweep there goes by a log's name to tell whether its host still runs.
    if str(path.parent) == os.path.realpath(cache_path("host-logs")) and path != log_path(host_id):
        raise UsageError("--log must be outside the directory of host logs")
    return path
