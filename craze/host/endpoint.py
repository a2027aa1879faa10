"""How others find a host and get in: its socket, and its entry in the registry."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from craze.errors import Failure
from craze.store.paths import socket_path
from craze.store.registry import HostEntry, Registration, register_host
from craze.system.processes import start_time
from craze.system.sockets import bind_listener
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import HostRequest

log = logging.getLogger(__name__)


class HostEndpoint:
    def __init__(self, host_id: str, registration: Registration) -> None:
        self._host_id, self._registration = host_id, registration
        self.listener = bind_listener(socket_path(host_id))

    @property
    def is_listed(self) -> bool:
        return self._registration.exists()

    def announce(self, **changes: Any) -> None:
        """The entry is allowed to lag, so failing to write it stops nothing."""
        try:
            self._registration.update(**changes)
        except Failure as failure:
            log.warning("%s", failure)

    def bind_again(self) -> None:
        """Raises `Failure`. The socket may land under another base than before."""
        fresh = bind_listener(socket_path(self._host_id))
        self.listener.close()
        self.listener = fresh
        self.announce(socket=str(fresh.path))


@contextmanager
def open_endpoint(request: HostRequest, info: SessionInfo) -> Iterator[HostEndpoint]:
    """Lock, bind, and only then be listed. Raises `Failure`, and leaves nothing behind."""
    with register_host(info.host_id) as registration:
        doorway = HostEndpoint(info.host_id, registration)
        try:
            registration.write(
                HostEntry(
                    host_id=info.host_id,
                    pid=os.getpid(),
                    pid_start=start_time(os.getpid()),
                    started_at=info.started_at,
                    socket=str(doorway.listener.path),
                    craze_session_id=info.session_id,
                    incarnation=info.incarnation,
                    provider=info.provider.name,
                    workspace=info.workspace,
                    request_id=request.request_id,
                    request_hash=request.request_hash,
                )
            )
            yield doorway
        finally:
            doorway.listener.close()
