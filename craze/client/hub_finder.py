"""Finding this machine's hub, replacing a hung or outdated one, and starting one if need be."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from craze.client.connection import open_connection
from craze.client.detached_process import HUB_MARK, DetachedProcess, spawn_detached
from craze.client.transport import Dialer, Unreachable, socket_dialer
from craze.errors import Failure
from craze.store.host_logs import log_path, see_log
from craze.store.hub_record import HubRecord, hub_lock_path, live_hub_record, starter_lock_path
from craze.store.paths import namespace
from craze.system.environment import home_directory, hub_variables
from craze.system.files import os_error_text
from craze.system.locks import is_held, read_holder, try_lock
from craze.system.processes import start_token
from protocol.codec import DecodeError, decode
from protocol.control.errors import Refusal
from protocol.control.hello import Welcome
from protocol.control.spawn import ReadyLine

HELLO_SECONDS = 2.5
START_SECONDS = 30
_TERM_SECONDS = 2
_POLL_SECONDS = 0.02


class NoHubRunning(Unreachable):
    """There is no hub, and the caller did not want one started."""

    def __init__(self) -> None:
        super().__init__("no hub is running")


def local_hub_dialer(*, start: bool = True) -> Dialer:
    """A dialer that looks for the hub at each dial, so it still works after a hub has exited."""

    @asynccontextmanager
    async def connect() -> AsyncIterator[trio.abc.Stream]:
        async with socket_dialer((await reach_hub(start=start)).socket)() as stream:
            yield stream

    return connect


async def reach_hub(*, start: bool) -> HubRecord:
    """The record of a hub that has just answered. Raises `NoHubRunning` or `Unreachable`."""
    try:
        record = await (_ensure_hub() if start else _find_hub())
    except Failure as failure:
        raise Unreachable(str(failure)) from None
    except OSError as error:
        raise Unreachable(f"{error.filename or 'the hub'}: {os_error_text(error)}") from None
    if record is None:
        raise NoHubRunning
    return record


async def _ensure_hub() -> HubRecord:
    with trio.move_on_after(START_SECONDS):
        if record := await _find_hub(end_outdated=True):
            return record
        while (record := await _find_hub()) is None:
            if not await _start_hub():
                await trio.sleep(_POLL_SECONDS)
        return record
    pid = read_holder(hub_lock_path()).pid
    raise Failure(f"no hub answered in {START_SECONDS} s" + (f" (pid {pid} is one)" if pid else ""))


async def _find_hub(*, end_outdated: bool = False) -> HubRecord | None:
    """The record of a hub that answers. One that stays silent twice is ended.

    With `end_outdated`, so is one that would give each session its starter's environment.
    """
    if (record := live_hub_record()) is None:
        return None
    for _ in range(2):
        with trio.move_on_after(HELLO_SECONDS):
            if (welcome := await _greet(record)) is None:
                return None
            if welcome.capabilities.caller_environment or not end_outdated:
                return record
            break
    await _end_hub(record)
    return None


async def _greet(record: HubRecord) -> Welcome | None:
    """Say hello at the recorded socket. Returns None unless that very hub answers."""
    with suppress(Unreachable, Refusal):
        async with open_connection(socket_dialer(record.socket)) as connection:
            welcome = await connection.hello("cli")
            if (welcome.endpoint.kind, welcome.endpoint.host_id) == ("hub", record.hub_id):
                return welcome
    return None


async def _end_hub(record: HubRecord) -> None:
    process = DetachedProcess(record.pid, None)
    if record.start_token:  # Without one, the pid may be anybody's by now.
        if start_token(record.pid) != record.start_token:
            return
        with suppress(PermissionError):
            await process.end(_TERM_SECONDS)
    if process.is_running:
        raise Failure(f"the hub (pid {record.pid}) does not answer, and cannot be ended")


async def _start_hub() -> bool:
    """Start a hub. Returns False if one has the lock, or another client is starting one."""
    if (starting := try_lock(starter_lock_path())) is None:
        return False
    with starting:
        if is_held(hub_lock_path()):
            return False
        log = log_path(f"hub-{namespace()}")
        process = spawn_detached(
            ["hub"],
            mark=HUB_MARK,
            env=hub_variables(),
            log=log,
            cwd=home_directory(),
            reparent=True,
        )
        try:
            line = decode(ReadyLine, await process.first_line())
        except DecodeError:
            raise Failure(f"it exited before it was ready{see_log(log)}") from None
    if not (line.ok or line.held):
        raise Failure(line.error)
    return line.ok
