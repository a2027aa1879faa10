"""A block of TCP ports for each worktree, so that no session tests against another's server."""

import socket
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from craze.errors import Failure
from craze.system.environment import PORT_VARIABLE
from craze.workspace.worktrees.record import (
    Worktree,
    all_worktrees,
    save_record,
    take_worktrees_lock,
    worktree_around,
)

BLOCK = 10
_FIRST_PORTS = range(20_000, 30_000, BLOCK)
"""These lie below the ports that Linux and macOS give to outgoing connections."""


def free_block(path: str) -> int:
    """The first port of a block that no worktree has and nothing listens on. Raises `Failure`.

    Call it under the worktrees' lock. The search starts at a hash of `path`, because other users
    and other craze directories have records that this one cannot read.
    """
    taken = {worktree.port for worktree in all_worktrees()}
    start = zlib.crc32(path.encode(errors="replace")) % len(_FIRST_PORTS)
    for first in chain(_FIRST_PORTS[start:], _FIRST_PORTS[:start]):
        if first not in taken and all(map(_is_unused, range(first, first + BLOCK))):
            return first
    raise Failure(f"all {len(_FIRST_PORTS):,} blocks of ports are taken: purge some worktrees")


async def prepare_for_session(workspace: str, *, is_sandboxed: bool) -> None:
    """Bring the record of the worktree around `workspace` up to date, before an agent works there.

    It gets ports if it is of the first release, and a note that it has had a sandbox.
    """
    worktree = worktree_around(workspace)
    if worktree and (not worktree.port or (is_sandboxed and not worktree.sandboxed)):
        with await take_worktrees_lock():
            port = worktree.port or free_block(worktree.path)
            save_record(replace(worktree, port=port, sandboxed=is_sandboxed or worktree.sandboxed))


def port_variables(worktree: Worktree | None) -> dict[str, str]:
    """What to add to the environment of a command that runs in the worktree."""
    return {PORT_VARIABLE: str(worktree.port)} if worktree and worktree.port else {}


def port_variables_at(directory: str | Path) -> dict[str, str]:
    """The port variables of the worktree that holds `directory`. Empty if none does."""
    return port_variables(worktree_around(directory))


def _is_unused(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False
