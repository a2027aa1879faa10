"""The environment of a session that the hub starts: its caller's, or else the user's own."""

import os
import sys
from contextlib import suppress
from subprocess import DEVNULL

import trio

from craze.store.ssh_agent import shared_ssh_agent
from craze.system.environment import (
    LOCATING_VARIABLES,
    PYTHON_VARIABLES,
    caller_environment,
    hub_variables,
)
from craze.system.login_shell import login_environment
from protocol.control.environment import Environment, from_wire


async def session_environment(sent: Environment | None) -> dict[str, str]:
    """`sent` is a local caller's. Whatever it says, the host uses this hub's directories."""
    own = hub_variables()
    chosen = caller_environment(from_wire(sent) if sent else await _without_caller(own))
    rest = {name: value for name, value in chosen.items() if name not in LOCATING_VARIABLES}
    return rest | {name: own[name] for name in LOCATING_VARIABLES if name in own}


async def _without_caller(own: dict[str, str]) -> dict[str, str]:
    """The login shell's `PATH` follows the hub's, which is a bare one if `sshd` started it."""
    login = await login_environment(await _needed_by_a_host(own) | shared_ssh_agent())
    folders = (*os.get_exec_path(own), *os.get_exec_path(login))
    return login | {"PATH": os.pathsep.join(dict.fromkeys(folders))}


async def _needed_by_a_host(own: dict[str, str]) -> dict[str, str]:
    """`own`, without the starter's Python variables unless no host could start without them."""
    plain = {name: value for name, value in own.items() if name not in PYTHON_VARIABLES}
    if plain != own:
        trial = [sys.executable, "-EP", "-c", "import craze, sqlite3, ssl, trio"]
        with suppress(OSError):  # The spawn then says what is missing.
            if (await trio.run_process(trial, env=plain, stderr=DEVNULL, check=False)).returncode:
                return own
    return plain
