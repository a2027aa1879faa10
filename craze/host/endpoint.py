"""A host's endpoint: its control socket, and the registry entry that tells clients where it is."""

import logging
import os
from contextlib import ExitStack
from typing import Any

from craze.errors import Failure
from craze.store.paths import socket_path
from craze.store.registry import HostEntry, register_host
from craze.system.processes import start_time
from craze.system.sockets import bind_listener
from protocol.control.session_info import SessionInfo
from protocol.control.spawn import HostRequest

log = logging.getLogger(__name__)


class HostEndpoint:
    """The listener looks after the socket. Only the host actor publishes the entry."""

    def __init__(self, request: HostRequest, info: SessionInfo) -> None:
        """Lock, bind, and only then be listed. Raises `Failure`, and leaves nothing behind."""
        self._host_id = info.host_id
        with ExitStack() as on_failure:
            self._registration = on_failure.enter_context(register_host(info.host_id))
            self.listener = bind_listener(socket_path(info.host_id))
            on_failure.callback(self.listener.close)
            self._registration.write(_first_entry(request, info, str(self.listener.path)))
            on_failure.pop_all()

    @property
    def is_listed(self) -> bool:
        return self._registration.exists()

    def bind_again(self) -> None:
        """Replace the socket, perhaps under another runtime directory. Raises `Failure`."""
        fresh = bind_listener(socket_path(self._host_id))
        self.listener.close()
        self.listener = fresh

    def publish_ready(self, provider: str, provider_session_id: str) -> None:
        self._publish(ready=True, provider=provider, provider_session_id=provider_session_id)

    def publish_socket(self) -> None:
        self._publish(socket=str(self.listener.path))

    def publish_stopping(self) -> None:
        self._publish(stopping=True)

    def close(self) -> None:
        with self._registration:
            self.listener.close()

    def _publish(self, **changes: Any) -> None:
        """Readers know that an entry can lag, so a failed write is only logged."""
        try:
            self._registration.update(**changes)
        except Failure as failure:
            log.warning("%s", failure)


def _first_entry(request: HostRequest, info: SessionInfo, socket: str) -> HostEntry:
    return HostEntry(
        host_id=info.host_id,
        pid=os.getpid(),
        pid_start=start_time(os.getpid()),
        started_at=info.started_at,
        socket=socket,
        craze_session_id=info.session_id,
        incarnation=info.incarnation,
        provider=info.provider.name,
        workspace=info.workspace,
        request_id=request.request_id,
        request_hash=request.request_hash,
    )
