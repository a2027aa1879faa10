"""Symbolic links to SSH agents, so that a session can outlive the login that started it.

A host's `SSH_AUTH_SOCK` names a link, not the agent's socket. When that agent dies, the next client
points the link at its own. A host uses the shared link `agent` if that leads to its caller's agent,
and otherwise a link that is named after the host.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir, cache_path
from craze.system.directories import check_socket_path

VARIABLE = "SSH_AUTH_SOCK"
_SHARED = "agent"


def repair_ssh_links() -> None:
    """Point each link whose agent has died at this process's, if that is alive. Never raises."""
    with suppress(OSError, Failure):
        if not (agent := _own_agent()):
            return
        is_dead = cache(_is_dead)
        for link in {_link(_SHARED), *cache_dir("ssh").glob("[!.]*")}:
            target = _target(link)
            if target != agent and is_dead(target) and not is_dead(agent):
                _point(link, agent)


@contextmanager
def ssh_agent_through_link(host_id: str) -> Iterator[None]:
    """Make this host's `SSH_AUTH_SOCK` a link to its caller's agent, until the block ends."""
    repair_ssh_links()
    with suppress(OSError, Failure):
        if agent := _own_agent():
            link = _link(_SHARED)
            if _target(link) != agent:
                _point(link := _link(host_id), agent)
            os.environ[VARIABLE] = str(link)
    try:
        yield
    finally:
        remove_ssh_link(host_id)


def shared_ssh_agent() -> dict[str, str]:
    """`SSH_AUTH_SOCK` for a session that has no caller on this machine."""
    with suppress(Failure):
        return {VARIABLE: str(_link(_SHARED))}
    return {}


def remove_ssh_link(host_id: str) -> None:
    with suppress(OSError):
        (cache_path("ssh") / host_id).unlink()


def _own_agent() -> Path | None:
    """The socket of this process's SSH agent.

    If the variable names one of our links, that is followed, since the link may go with its host.
    """
    if not (given := os.environ.get(VARIABLE)):
        return None
    agent = Path(given).absolute()
    return _target(agent) if agent.parent == cache_path("ssh") else agent


def _target(link: Path) -> Path:
    return link.readlink() if link.is_symlink() else link


def _is_dead(agent: Path) -> bool:
    """Whether an agent's socket is missing or refuses connections, as a killed agent's does.

    One that cannot be examined counts as alive.
    """
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(os.fspath(agent))
        except OSError as error:
            return isinstance(error, ConnectionRefusedError) or not agent.is_socket()
    return False


def _point(link: Path, agent: Path) -> None:
    fresh = link.with_name(f".{os.urandom(4).hex()}.tmp")
    fresh.symlink_to(agent)
    fresh.replace(link)


def _link(name: str) -> Path:
    """The path of a link. Links are in the cache tree, which a logout does not wipe."""
    link = cache_dir("ssh") / name
    check_socket_path(link)
    return link
