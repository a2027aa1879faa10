"""Starting a detached host, and ending one that is not wanted after all."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import trio

from craze.client.detached_process import HOST_MARK, DetachedProcess, spawn_detached
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.store.callers import own_session_id
from craze.store.claims import SessionHeld
from craze.store.host_logs import log_path, see_log
from craze.store.process_groups import reap_dead_hosts
from protocol.codec import DecodeError, decode, encode
from protocol.control.commands import Stop
from protocol.control.spawn import HostRequest, ReadyLine
from protocol.errors import ExpectedError

READY_SECONDS = 60.0
_STOP_SECONDS = 2.0
_EXIT_SECONDS = 10.0
_NO_START = "the session's host did not start"


class HostRefused(Failure):
    """The request was at fault, so another host would say the same. The text is the host's."""


class HostFailed(Failure):
    """The host died, hung or could not set itself up. The text says why, or names its log."""


class SpawnedHost:
    """A host from `spawn_host`. Call `ready` or `end`. After `ready`, it may be left to run."""

    def __init__(self, request: HostRequest, process: DetachedProcess, log: Path) -> None:
        self.request, self.process, self.log = request, process, log
        self._socket = ""

    async def ready(
        self, within: float = READY_SECONDS, *, keep_if_cancelled: bool = False
    ) -> ReadyLine:
        """Wait until the host can be dialled. Its agent may still be starting.

        Raises `SessionHeld`, `HostRefused` or `HostFailed`. The host has then been ended,
        as it is by a cancellation unless `keep_if_cancelled`.
        """
        try:
            line = self._accepted(await self._answer(within + self.request.spec.setup_seconds))
        except BaseException as error:
            if isinstance(error, Failure) or not keep_if_cancelled:
                await self.end()
            raise
        self._socket = line.socket
        return line

    async def end(self) -> None:
        """Ask the host to stop, then send TERM, then KILL. This is shielded and bounded."""
        with trio.CancelScope(shield=True):
            if self._socket and await ask_to_stop(self._socket, _STOP_SECONDS):
                await self.process.exits_within(_EXIT_SECONDS)
            if not await self.process.end(_EXIT_SECONDS):
                await trio.to_thread.run_sync(reap_dead_hosts)

    async def _answer(self, within: float) -> ReadyLine:
        with trio.move_on_after(within):
            try:
                return decode(ReadyLine, await self.process.first_line())
            except DecodeError:
                raise self._failed("it exited before it was ready") from None
        raise self._failed(f"it did not answer in {within:g} s")

    def _accepted(self, line: ReadyLine) -> ReadyLine:
        if line.ok:
            return line
        if held := line.held:
            raise SessionHeld(held.craze_session_id, held.pid or None, held.host_id)
        # The error does not point to the log, which would add nothing to it.
        raise HostRefused(line.error) if line.refused else HostFailed(f"{_NO_START}: {line.error}")

    def _failed(self, why: str) -> HostFailed:
        return HostFailed(f"{_NO_START}: {why}{see_log(self.log)}")


async def ask_to_stop(socket: str, seconds: float) -> bool:
    """Ask the host at `socket` to stop, and return whether it agreed in time.

    No person has asked for this, so a turn that is interrupted or limited is not given up.
    """
    with trio.move_on_after(seconds), suppress(ExpectedError):
        async with open_session(socket_dialer(socket), "cli", redial_pauses=()) as session:
            await session.call(Stop(keep_turn=True))
            return True
    return False


def spawn_host(
    request: HostRequest, *, env: Mapping[str, str], reparent: bool = False
) -> SpawnedHost:
    """Start `craze serve` and return at once, or raise `Failure`. Paths must be absolute."""
    log = log_path(request.host_id)
    # A detached host cannot see for itself which session it descends from.
    spec = replace(request.spec, parent=own_session_id() or request.spec.parent)
    arguments = ["serve", "--request", encode(replace(request, spec=spec)).decode()]
    process = spawn_detached(arguments, mark=HOST_MARK, env=env, log=log, reparent=reparent)
    return SpawnedHost(request, process, log)
