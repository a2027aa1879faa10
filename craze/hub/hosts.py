"""The hub's outside world: the hosts that run, how it spawns one, and that one's environment."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import trio

from craze.client.roster.actor import HostRegistry
from craze.client.spawn import SpawnedHost, spawn_host
from craze.errors import Failure
from craze.store.registry import HostEntry
from craze.store.ssh_agent import shared_ssh_agent
from craze.system.environment import (
    LOCATING_VARIABLES,
    PYTHON_VARIABLES,
    caller_environment,
    hub_variables,
)
from craze.system.login_shell import login_environment
from protocol.control.environment import Environment, from_wire
from protocol.control.errors import Refusal
from protocol.control.spawn import HostRequest


async def session_environment(caller_env: Environment | None) -> dict[str, str]:
    """The environment of a new session: its local caller's, or else the login shell's.

    Either way, the variables that say where craze keeps its files are this hub's own.
    """
    own = hub_variables()
    chosen = caller_environment(from_wire(caller_env) if caller_env else await _without_caller(own))
    rest = {name: value for name, value in chosen.items() if name not in LOCATING_VARIABLES}
    return rest | {name: own[name] for name in LOCATING_VARIABLES if name in own}


async def _without_caller(own: dict[str, str]) -> dict[str, str]:
    """The login shell's environment. Its `PATH` extends the hub's, which `sshd` leaves bare."""
    login = await login_environment(await _needed_by_a_host(own) | shared_ssh_agent())
    folders = (*os.get_exec_path(own), *os.get_exec_path(login))
    return login | {"PATH": os.pathsep.join(dict.fromkeys(folders))}


async def _needed_by_a_host(own: dict[str, str]) -> dict[str, str]:
    """Drop the Python variables of the hub's starter, unless craze cannot start without them."""
    plain = {name: value for name, value in own.items() if name not in PYTHON_VARIABLES}
    if plain != own:
        trial = [sys.executable, "-EP", "-c", "import craze, sqlite3, ssl, trio"]
        with suppress(OSError):  # The spawn then says what is missing.
            if (await trio.run_process(trial, env=plain, stderr=DEVNULL, check=False)).returncode:
                return own
    return plain


class Hosts(HostRegistry):
    """All that the hub does to hosts. It has no state, so the hub's actors can share it."""

    async def environment(self, caller_env: Environment | None) -> dict[str, str]:
        """The environment for a new host. Finding it may run the user's login shell."""
        return await session_environment(caller_env)

    def spawn(self, request: HostRequest, env: Mapping[str, str]) -> SpawnedHost:
        """Start a host, and return at once. Raises `Failure`."""
        for part in (Path(sys.executable), Path(__file__)):
            if not part.exists():
                raise Failure(
                    f"this hub's craze ({part}) was replaced by an upgrade: stop this hub with "
                    f"kill {os.getpid()} (no session ends) and run this again"
                )
        return spawn_host(request, env=env)


def known_hosts(hosts: Hosts, *, strict: bool = False) -> list[HostEntry]:
    """The running hosts. An unreadable registry is a `Refusal`, and never an empty list."""
    try:
        return hosts.live(strict=strict)
    except Failure as failure:
        raise Refusal("host_unreachable", str(failure)) from None
