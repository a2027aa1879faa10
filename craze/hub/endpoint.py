"""The hub's lock, socket and record: the files by which clients find it and connect."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from craze import __version__
from craze.errors import Failure
from craze.store.hub_record import HubRecord, hub_lock_path, read_hub_record, write_hub_record
from craze.store.paths import namespace, socket_path
from craze.system.locks import Lock, lock_within, read_holder
from craze.system.processes import start_token
from craze.system.sockets import UnixListener, bind_listener
from protocol.times import format_time

_PROBE_SECONDS = 0.5  # A client's probe holds the lock for an instant.


class HubRunning(Failure):
    """Another process is this craze directory's hub."""

    def __init__(self, pid: int | None) -> None:
        super().__init__(f"a hub is already running (pid {pid or '?'})")


class HubEndpoint:
    def __init__(self, hub_id: str, lock: Lock) -> None:
        self._hub_id, self._lock = hub_id, lock
        self._started_at = format_time(time.time())
        self._record_path: Path | None = None
        self.listener = _bind()

    @property
    def is_listed(self) -> bool:
        """Whether the lock and the record are still this hub's. Clients need both to find it."""
        return self._lock.is_in_place() and self._has_record()

    def bind_again(self) -> None:
        """Replace a socket that was deleted, and record the new one. Raises `Failure`."""
        self.listener.close()
        self.listener = _bind()
        self.announce()

    def announce(self) -> None:
        record = HubRecord(
            hub_id=self._hub_id,
            ns=namespace(),
            pid=os.getpid(),
            start_token=start_token(os.getpid()),
            socket=str(self.listener.path),
            craze_version=__version__,
            started_at=self._started_at,
        )
        self._record_path = write_hub_record(record)

    def close(self) -> None:
        """Remove the record and the socket, if they are still this hub's. It can be repeated."""
        if self._record_path and self._has_record():
            with suppress(OSError):
                self._record_path.unlink()
        self.listener.close()

    def _has_record(self) -> bool:
        with suppress(Failure):
            return (record := read_hub_record()) is not None and record.hub_id == self._hub_id
        return False


@contextmanager
def open_endpoint(hub_id: str) -> Iterator[HubEndpoint]:
    """Take the lock, bind, and then write the record. Raises `HubRunning` or another `Failure`."""
    if (lock := lock_within(hub_lock_path(), _PROBE_SECONDS)) is None:
        raise HubRunning(read_holder(hub_lock_path()).pid)
    with lock:
        with suppress(OSError):  # The signature is only for people.
            lock.sign(hub_id)
        endpoint = HubEndpoint(hub_id, lock)
        try:
            endpoint.announce()
            yield endpoint
        finally:
            endpoint.close()


def _bind() -> UnixListener:
    """Bind the hub's socket. One there that refuses connections is a dead hub's, and is removed."""
    path = socket_path("hub")
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.setblocking(False)
        try:
            probe.connect(os.fspath(path))
        except ConnectionRefusedError:
            path.unlink()
    return bind_listener(path)
