"""A machine that sessions run on: this one, or one that a link reaches."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

from craze.client.connection import ConnectionLost
from craze.client.hub import spliced_dialer
from craze.client.hub_finder import NoHubRunning, local_hub_dialer
from craze.client.machines.link import (
    DESTINATION_FORMS,
    bridge_dialer,
    is_destination,
    remote_home,
    run_craze,
)
from craze.client.transport import Dialer, Unreachable, socket_dialer
from craze.errors import Failure, UsageError
from craze.store.config import Config
from craze.store.config_tables import MachineConfig as Route
from craze.store.copies import all_copies
from craze.store.registry import live_host
from craze.system.environment import caller_environment
from craze.system.terminal_text import row_text
from protocol.control.environment import Environment, to_wire
from protocol.frozen import frozen


@frozen
class Machine:
    name: str
    route: Route | None = None

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_local(self) -> bool:
        return self.route is None

    def hub_dialer(self, *, start: bool = True) -> Dialer:
        """A dialer for its hub. Without `start`, a dial raises `NoHubRunning` if none runs."""
        if self.route is None:
            return local_hub_dialer(start=start)
        return bridge_dialer(self.route, start=start)

    def environment_to_send(self) -> Environment | None:
        """This process's environment, for a session on this machine. No other machine gets it."""
        return to_wire(caller_environment()) if self.is_local else None

    def session_dialer(self, host_id: str) -> Dialer:
        """A dialer for one host: direct on this machine, and through the hub on another."""
        if self.route is None and (entry := live_host(host_id)):
            return socket_dialer(entry.socket)
        return spliced_dialer(self.hub_dialer(), host_id)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Turn an `Unreachable` in the block into a `Failure` that names the machine or hub."""
        try:
            yield
        except Unreachable as error:
            if not self.is_local:
                raise Failure(f"machine {self.name}: {error}") from None
            if isinstance(error, NoHubRunning):
                raise
            what = "lost the hub" if isinstance(error, ConnectionLost) else "no hub"
            raise Failure(f"{what}: {error}") from None

    async def run_craze(self, *words: str) -> bytes:
        """Run a craze command on another machine, and return its output. Raises `Failure`."""
        assert self.route
        with self.named_in_errors():
            return await run_craze(self.route, words)

    async def remote_path(self, path: str | None) -> str:
        """Make `path` absolute on that machine. A relative one starts at home, as for `scp`."""
        assert self.route
        path = re.sub(r"^~(/+|$)", "", path or "")
        home = "/" if path.startswith("/") else await remote_home(self.route)
        return posixpath.normpath(posixpath.join(home, path))


LOCAL = Machine("local")
AUTO = "auto"
"""As the name of a new session's machine: the one with most room."""


def find_machine(name: str | None, config: Config) -> Machine:
    """A machine of the config, else `local`, else an SSH destination. Raises `UsageError`."""
    if name is None or (name == LOCAL.name and name not in config.machines):
        return LOCAL
    if name == AUTO and name not in config.machines:
        raise UsageError("--machine auto is for starting a session; name the session's machine")
    route = config.machines.get(name) or _remembered_route(name) or Route(ssh=name)
    if not (route.command or is_destination(route.ssh)):
        raise UsageError(f"--machine takes a name from [machines], or {DESTINATION_FORMS}")
    return Machine(row_text(name, 64), route)


def _remembered_route(name: str) -> Route | None:
    """A machine that the config does not list is known for as long as it has a session of ours."""
    return next(
        (each.route for each in all_copies() if each.machine == name and not each.is_gone), None
    )


def all_machines(config: Config) -> list[Machine]:
    """This machine, and then those of the config."""
    return [LOCAL, *(Machine(row_text(name, 64), route) for name, route in config.machines.items())]
