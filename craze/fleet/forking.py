"""What a fork takes over from its session: the settings, the files and the conversation."""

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
from protocol.control.launch import LaunchSpec
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool


def forked_spec(old: LaunchSpec, given: LaunchSpec) -> LaunchSpec:
    """Only a flag loosens the old session's limits. Its model means nothing to another agent."""
    spec = replace(
        given,
        provider=given.provider or old.provider,
        mode=given.mode or (old.mode if old.mode in ("plan", "ask") else ""),
        permission_mode=given.permission_mode or (None if given.profile else old.permission_mode),
        profile=given.profile or old.profile,
        sandbox=(old.sandbox or None) if given.sandbox is None else given.sandbox,
        hidden_paths=old.hidden_paths,
        allowed_hosts=old.allowed_hosts,
        private_history=old.private_history,
    )
    if spec.provider != old.provider:
        return spec
    spec = replace(spec, mode=given.mode or old.mode, plugin_dirs=old.plugin_dirs)
    if given.model:
        return spec
    fast = old.fast if given.fast is None else given.fast
    return replace(spec, model=old.model, effort=given.effort or old.effort, fast=fast)


async def can_be_copied(workspace: str) -> bool:
    """The copy is a worktree, so it needs a commit to start from."""
    repository = find_repository(workspace)
    return repository is not None and bool(await Git(repository.root).commit_of("HEAD"))


async def conversation_of(row: IndexRow, host: HostEntry | None) -> Sequence[Entry]:
    """Empty for a session that has ended and kept no journal. Raises `Failure`."""
    entries = await trio.to_thread.run_sync(_from_journals, row, abandon_on_cancel=True)
    if entries or host is None:
        return entries
    async with open_session(socket_dialer(host.socket), "cli") as session:
        await session.attach()
        return session.mirror.model.main.entries[:]


def _from_journals(row: IndexRow) -> list[Entry]:
    """Without reasoning and the calls' output, which are most of a long session and go unused."""
    return [
        replace(entry, tool=Tool(name=tool.name, status=tool.status, title=tool.title))
        if (tool := entry.tool)
        else entry
        for entry in journaled_entries(row.cwd, row.craze_id)
        if entry.kind != "thought"
    ]
