"""Scratch worktrees, which belong to no session and last for one block.

Each has a record and a claim, as a session's worktree does, under an id that marks it as scratch.
So one whose process was killed is known by its free claim, and holds nobody's work.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import trio

from craze.errors import Failure
from craze.store.claims import SessionHeld, claim_session
from craze.store.process_groups import reap_dead_hosts
from craze.system.files import os_error_text
from craze.system.ids import host_id
from craze.workspace.sandbox.storage import remove_sandbox_files
from craze.workspace.worktrees.record import Worktree, sessions_with_worktrees, worktree_of
from craze.workspace.worktrees.removal import discard

_PREFIX = "scratch-"


@asynccontextmanager
async def open_scratch(create: Callable[[str], Awaitable[Worktree]]) -> AsyncIterator[Worktree]:
    """Have `create` make a worktree, given its id. It is removed even if the block is cancelled."""
    scratch_id = _PREFIX + host_id()
    with claim_session(scratch_id, host_id()) as claim:
        try:
            yield await create(scratch_id)
        finally:
            # What cannot be removed keeps its record, so `craze doctor` finds it.
            with trio.CancelScope(shield=True), suppress(OSError, Failure):
                await _remove(scratch_id)
                claim.path.unlink()


def is_scratch(session_id: str) -> bool:
    return session_id.startswith(_PREFIX)


def abandoned_scratch() -> list[str]:
    """The ids of the scratch worktrees that no process is using."""
    found = []
    for each in filter(is_scratch, sessions_with_worktrees()):
        with suppress(SessionHeld), claim_session(each, host_id()):
            found.append(each)
    return found


async def remove_abandoned_scratch() -> None:
    """End what was left running in such worktrees, and remove them. Raises `Failure`."""
    await trio.to_thread.run_sync(reap_dead_hosts)
    for each in abandoned_scratch():
        with suppress(SessionHeld), claim_session(each, host_id()) as claim:
            try:
                await _remove(each)
                claim.path.unlink(missing_ok=True)
            except OSError as error:
                cause = os_error_text(error)
                raise Failure(f"cannot remove the worktree {each}: {cause}") from None


async def _remove(scratch_id: str) -> None:
    if worktree := worktree_of(scratch_id):
        await discard(worktree)
    await trio.to_thread.run_sync(remove_sandbox_files, scratch_id)
