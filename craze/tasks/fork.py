"""Planning a fork: the session to start, with the files and the conversation of an old one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import trio

from craze.client.follow.send import NewTask
from craze.client.fork_prompt import fork_prompt
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.fleet.run_transcript import journaled_entries
from craze.fleet.sessions import KnownSession
from craze.store.index_rules import IndexRow
from craze.store.paths import display_path
from craze.store.registry import HostEntry
from craze.system.terminal_text import clean_title
from craze.system.units import instant, listed
from craze.tasks.open_workspace import workspace_of
from craze.workspace.checkpoints.changes import path_shown
from craze.workspace.checkpoints.earlier_turn import end_of
from craze.workspace.git import Git
from craze.workspace.repository import find_repository
from protocol.control.inheritance import inherit
from protocol.control.launch import EarlierTurn, LaunchSpec
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool
from protocol.frozen import frozen


@frozen(kw_only=True)
class ForkOptions:
    spec: LaunchSpec
    """The settings that were given. The rest are inherited."""
    title: str = ""
    task: str = ""
    in_place: bool = False
    turn: int | None = None
    """Start from how things were after this turn, and not from how they are now."""


@frozen
class ForkPlan:
    new: NewTask
    prompt: str
    notes: Sequence[str]
    """What the fork goes without."""


async def plan_fork(session: KnownSession, options: ForkOptions) -> ForkPlan:
    """Work out the session to start, and its first prompt. Raises `Failure`."""
    row, workspace = row_to_fork(session), workspace_of(session)
    spec, notes = inherit("fork", row.saved_launch, options.spec), []
    spec = replace(spec, forked_from=session.id)
    if not options.in_place:
        if not await can_be_copied(workspace):
            raise Failure(
                f"a fork's copy is a git worktree, and {display_path(workspace)} has no commit to "
                "start one from; with --in-place both sessions work there"
            )
        spec = replace(spec, worktree=spec.worktree or "", carry_changes=True)
    entries = await _conversation(row, session.host)
    if options.turn is not None:
        if options.in_place:
            raise Failure("a fork from an earlier turn needs a copy of the files")
        earlier = EarlierTurn(session.id, options.turn)
        ended = await trio.to_thread.run_sync(end_of, earlier)
        spec = replace(spec, base=ended.head, carry_turn=earlier)
        entries = [*takewhile(lambda entry: instant(entry.at) <= instant(ended.at), entries)]
        if skipped := [*map(path_shown, ended.snapshot.skipped)]:
            notes.append(f"no checkpoint holds {listed(skipped)}: the fork has what was committed")
    if not entries:
        notes.append(f"session {session.short} kept no journal, so its fork gets only its files")
    title = options.title or clean_title(f"Fork of {row.title or session.short}")
    prompt = fork_prompt(entries, options.task, copied_from="" if options.in_place else workspace)
    return ForkPlan(NewTask(workspace, spec, title), prompt, notes)


def row_to_fork(session: KnownSession) -> IndexRow:
    """Raises `Failure` if there is nothing to take over."""
    if session.is_deleted:
        raise Failure(f"session {session.short} is deleted; craze restore brings it back")
    if not (session.rows and session.rows[0].session_id):
        raise Failure(f"session {session.short} has no conversation to fork yet")
    return session.rows[0]


async def can_be_copied(workspace: str) -> bool:
    """Say whether the workspace has a commit, which a fork's worktree needs to start from."""
    repository = find_repository(workspace)
    return repository is not None and bool(await Git(repository.root).commit_of("HEAD"))


async def _conversation(row: IndexRow, host: HostEntry | None) -> Sequence[Entry]:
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
