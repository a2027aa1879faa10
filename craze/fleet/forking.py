"""What a fork takes over from its session: the settings, the files and the conversation."""

from collections.abc import Sequence
from dataclasses import replace

import trio

from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.store.index_rules import IndexRow
from craze.store.journal_lines import EventLine
from craze.store.journal_reader import find_journal, read_journal
from craze.store.registry import HostEntry
from craze.workspace.git import Git
from craze.workspace.repository import find_repository
from protocol.codec import from_json
from protocol.control.events import Event
from protocol.control.launch import LaunchSpec
from protocol.control.snapshot import Entry
from protocol.transcript.model import SessionModel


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
    if host is None:
        return await trio.to_thread.run_sync(_from_journal, row, abandon_on_cancel=True)
    async with open_session(socket_dialer(host.socket), "cli") as session:
        await session.attach()
        return session.mirror.model.main.entries[:]


def _from_journal(row: IndexRow) -> Sequence[Entry]:
    model, path = SessionModel(), find_journal(row.cwd, row.incarnation)
    for line in read_journal(path) if path else ():
        if isinstance(line, EventLine) and line.event:
            model.fold(line.seq, from_json(Event, line.event))
    return model.main.entries[:]
