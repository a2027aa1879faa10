"""A link to the SSH agent of the newest client, for sessions that outlive their first login."""

import os
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir
from craze.system.directories import check_socket_path

VARIABLE = "SSH_AUTH_SOCK"


def lend_ssh_agent() -> None:
    """Point the link at this process's SSH agent, if it has one. Never raises."""
    if not (given := os.environ.get(VARIABLE)):
        return
    with suppress(OSError, Failure):
        agent, link = Path(given).absolute(), _link()
        # A client that an agent runs has the link itself, perhaps by way of another.
        if agent.is_socket() and agent.resolve() != link.resolve():
            fresh = link.with_name(f".{os.urandom(4).hex()}.tmp")
            fresh.symlink_to(agent)
            fresh.replace(link)


def follow_ssh_agent() -> None:
    """For a host or the hub: lend the starter's agent, and from then on know only the link."""
    lend_ssh_agent()
    with suppress(Failure):
        os.environ[VARIABLE] = str(_link())


def _link() -> Path:
    """In the cache tree, which no logout wipes."""
    link = cache_dir("ssh") / "agent"
    check_socket_path(link)
    return link
