"""What a fork takes over from its session: the files and the conversation."""

from collections.abc import Sequence
from dataclasses import replace

import trio

from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.fleet.run_transcript import journaled_entries
from craze.store.index_rules import IndexRow
from craze.store.registry import HostEntry
from craze.workspace.git import Git
from craze.workspace.repository import find_repository
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool


async def can_be_copied(workspace: str) -> bool:
    """Say whether the workspace has a commit, which a fork's worktree needs to start from."""
    repository = find_repository(workspace)
    return repository is not None and bool(await Git(repository.root).commit_of("HEAD"))


async def conversation_of(row: IndexRow, host: HostEntry | None) -> Sequence[Entry]:
    """Read a session's transcript from its journals, or else from its host.

    It is empty for a session that has ended and kept no journal. Raises `Failure`.
    """
    entries = await trio.to_thread.run_sync(_from_journals, row, abandon_on_cancel=True)
    if entries or host is None:
        return entries
    async with open_session(socket_dialer(host.socket), "cli") as session:
        await session.attach()
        return session.mirror.model.main.entries[:]


def _from_journals(row: IndexRow) -> list[Entry]:
    """Read the transcript without reasoning and tool output, which are large and go unused."""
    return [
        replace(entry, tool=Tool(name=tool.name, status=tool.status, title=tool.title))
        if (tool := entry.tool)
        else entry
        for entry in journaled_entries(row.cwd, row.craze_id)
        if entry.kind != "thought"
    ]
