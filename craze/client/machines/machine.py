"""A machine that sessions run on: this one, or one that `ssh` reaches."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from craze.client.connection import ConnectionLost
from craze.client.hub import spliced_dialer
from craze.client.hub_finder import NoHubRunning, local_hub_dialer
from craze.client.machines.ssh import DESTINATION_FORMS, bridge_dialer, is_destination, remote_home
from craze.client.transport import Dialer, Unreachable, socket_dialer
from craze.errors import Failure, UsageError
from craze.store.config_tables import MachineConfig as SshRoute
from craze.store.registry import live_host
from craze.system.environment import caller_environment
from craze.system.terminal_text import row_text
from protocol.control.environment import Environment, to_wire
from protocol.frozen import frozen

if TYPE_CHECKING:  # A plain `ps` reads no config.
    from craze.store.config import Config


@frozen
class Machine:
    name: str
    route: SshRoute | None = None

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_local(self) -> bool:
        return self.route is None

    def hub_dialer(self, *, start: bool = True) -> Dialer:
        """Without `start`, a dial raises `NoHubRunning` where it would have started one."""
        if self.route is None:
            return local_hub_dialer(start=start)
        return bridge_dialer(self.route, start=start)

    def environment_to_send(self) -> Environment | None:
        """This process's, for a session that it asks the hub for. It never leaves the machine."""
        return to_wire(caller_environment()) if self.is_local else None

    def session_dialer(self, host_id: str) -> Dialer:
        """For `open_session`. On this machine it does without the hub."""
        if self.route is None and (entry := live_host(host_id)):
            return socket_dialer(entry.socket)
        return spliced_dialer(self.hub_dialer(), host_id)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """`Unreachable` gives a bare reason, and a person needs to know whose it is."""
        try:
            yield
        except Unreachable as error:
            if not self.is_local:
                raise Failure(f"machine {self.name}: {error}") from None
            if isinstance(error, NoHubRunning):
                raise
            what = "lost the hub" if isinstance(error, ConnectionLost) else "no hub"
            raise Failure(f"{what}: {error}") from None

    async def remote_path(self, path: str | None) -> str:
        """An absolute path over there. Any other starts at the home directory, as for `scp`."""
        assert self.route
        path = re.sub(r"^~(/+|$)", "", path or "")
        home = "/" if path.startswith("/") else await remote_home(self.route)
        return posixpath.normpath(posixpath.join(home, path))


LOCAL = Machine("local")


def find_machine(name: str | None, config: "Config") -> Machine:
    """A machine of the config, else `local`, else an SSH destination. Raises `UsageError`."""
    if name is None or (name == LOCAL.name and name not in config.machines):
        return LOCAL
    route = config.machines.get(name) or SshRoute(ssh=name)
    if not is_destination(route.ssh):
        raise UsageError(f"--machine takes a name from [machines], or {DESTINATION_FORMS}")
    return Machine(row_text(name, 64), route)


def all_machines(config: "Config") -> list[Machine]:
    """This one, then those of the config."""
    return [LOCAL, *(Machine(row_text(name, 64), route) for name, route in config.machines.items())]
