"""Bringing home the work of a session that runs on another machine.

The session gets a copy here: a worktree under its own id, with its journals and results. A diff, a
review, a landing and a pull request then work on that as on any worktree, also once the other
machine is gone. What they change in the copy, such as a merge with conflicts, is sent back.

The copy's record has the state in which both sides last agreed, and whichever side differs from
that is the newer one. If both do, or a crash came while the copy was being replaced, the session's
own files count, and a ref keeps the copy's.

A session that works in a clone of its machine's own is copied to a mirror, only to be reviewed.
"""

import base64
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import time
from typing import TypeAlias

import trio

from craze.client.machines.carry import lock_pushes, remember_session, target_refspecs
from craze.client.machines.machine import Machine, find_machine
from craze.client.machines.remote_sessions import RemoteLocator
from craze.client.machines.transfer import (
    ask_machine,
    fetch_refs,
    is_reachable,
    machine_of,
    push_refs,
    send_request,
)
from craze.errors import Failure
from craze.fleet.sessions import KnownSession, read_fleet
from craze.store.config import load_config
from craze.store.copies import (
    SessionCopy,
    checkout_named,
    copy_of,
    mark_gone,
    mirror_dir,
    require_copy,
    save_copy,
)
from craze.store.landings import work_lock_path
from craze.store.paths import display_path, journal_dir
from craze.store.runs import journals_of, read_runs
from craze.store.turn_results import ResultStore
from craze.store.usage_ledger import adopt_use
from craze.system.directories import make_directories
from craze.system.files import replace_file
from craze.system.locks import Lock, LockFailed, take_lock
from craze.system.terminal_text import clean_title, row_text
from craze.tasks.session_sandbox import open_shell
from craze.workspace.git import FILTER_COMMAND, Git
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.check_files import adopt_check_files
from craze.workspace.landing.work_state import apply_state, keep_state, read_state
from craze.workspace.landing.worktree_shell import WorktreeShell
from craze.workspace.repository import Repository, find_repository, project_of, real_path
from craze.workspace.sandbox.private_git import has_private_git
from craze.workspace.worktrees.creation import create_worktree
from craze.workspace.worktrees.filters import filtering_outside
from craze.workspace.worktrees.record import (
    Worktree,
    checkout_of,
    save_record,
    source_checkout,
    worktree_of,
)
from craze.workspace.worktrees.removal import discard
from craze.workspace.worktrees.setup import run_command
from craze.workspace.worktrees.target import target_of
from protocol.control.launch import LaunchSpec
from protocol.control.rights import held_to, rights_of
from protocol.transfer import (
    ExportedWork,
    ExportedWorktree,
    ExportWork,
    ImportWork,
    RecordPart,
    WorkState,
)

OnNote: TypeAlias = Callable[[str], object]
_EXCHANGE_WAIT_SECONDS = 3
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_RECORD_NAME = re.compile(r"journal/\w[\w.:+-]*\.jsonl|results/(state|\d+-turn-\d+)\.json")


async def find_with_work(wanted: str, machine: str = "") -> KnownSession:
    """Find a session, for a review or a landing. `machine` names the other one that has it."""
    if machine:
        there = find_machine(machine, load_config())
        if copy_of(wanted) is None:
            wanted = await RemoteLocator(there).whole_id(wanted)
        remember_session(there, wanted)
    return await up_to_date(await trio.to_thread.run_sync(lambda: read_fleet().find(wanted)))


async def up_to_date(session: KnownSession, report: OnNote = lambda _: None) -> KnownSession:
    """The session, with its work brought home if it runs on another machine. Raises `Failure`.

    While another craze works on the copy, that is newer than the session's own files, and stays.
    """
    if session.copy is None:
        return session
    await bring_home(session.id, report)
    copy = copy_of(session.id) or session.copy
    return replace(session, workspace=copy.workspace, provider=copy.provider, copy=copy)


async def bring_home(session_id: str, report: OnNote = lambda _: None) -> None:
    """Bring a session's branch, files, journal and results here. It must be remembered already."""
    try:
        lock = await take_lock(work_lock_path(f"work-{session_id}"), within=_EXCHANGE_WAIT_SECONDS)
    except LockFailed:
        if require_copy(session_id).agreed:
            return
        lock = await lock_copy(session_id)
    with lock:
        await exchange_with_copy(session_id, report)


async def lock_copy(session_id: str) -> Lock:
    lock = await take_lock(work_lock_path(f"work-{session_id}"))
    lock.sign(session_id)
    return lock


async def exchange_with_copy(session_id: str, report: OnNote) -> None:
    """As `bring_home`, for a caller that has `lock_copy`."""
    worktree = worktree_of(session_id)
    checkout = worktree and checkout_of(worktree)
    if not (worktree and checkout and has_private_git(checkout.git_dir)):
        await exchange_work(session_id, report)
        return
    session = await trio.to_thread.run_sync(lambda: read_fleet().find(session_id))
    async with open_shell(session, worktree) as shell:
        await exchange_work(session_id, report, shell)


async def exchange_work(
    session_id: str, note: OnNote, shell: WorktreeShell | None = None, *, whole: bool = False
) -> None:
    """Make the copy and the session's worktree agree. The caller holds the session's work lock.

    With `whole`, it raises `Blocked` unless the copy then has all the work of an idle session.
    """
    copy = require_copy(session_id)
    if is_reachable(copy):
        await _exchange(copy, note, shell, whole=whole)
    if not whole:
        return
    if (copy := require_copy(session_id)).left_out:
        raise Blocked("error", f"not all its files came from {copy.machine}: {copy.left_out}")
    if copy.agreed is None:  # Its worktree may be empty, as if every file had been deleted.
        raise Blocked("error", f"none of its files came from {copy.machine}")
    if copy.is_in_a_turn:
        note(f"its files were copied from {copy.machine} in the middle of a turn")


async def _exchange(
    copy: SessionCopy, note: OnNote, shell: WorktreeShell | None, *, whole: bool
) -> None:
    machine = machine_of(copy)
    work = await ask_machine(machine, ExportWork(copy.session_id, _sizes(copy)), ExportedWork)
    if not work.is_known:
        mark_gone(copy.session_id)
        return
    if whole and work.busy:
        raise Blocked("needs_input" if work.is_asking else "busy", row_text(work.busy, 400))
    if there := work.worktree:
        if whole and there.off_branch:
            raise Blocked("off_branch", row_text(there.off_branch, 400))
        copy = await _exchange_files(machine, copy, there, note, shell, may_send=not work.busy)
    latest = require_copy(copy.session_id)  # Others change these members without the lock.
    copy = replace(copy, checks=latest.checks, is_gone=latest.is_gone, launch=latest.launch)
    copy = replace(
        copy,
        title=clean_title(work.title) or copy.title,
        provider=row_text(work.provider, 64),
        turns=work.turns,
        is_in_a_turn=bool(work.busy),
    )
    if copy.job and work.launch:
        copy = replace(copy, launch=_next_launch(copy.launch, work.launch))
    save_copy(copy)
    if copy.job:  # Its ledger ends with it.
        await trio.to_thread.run_sync(
            adopt_use, copy.session_id, project_of(copy.workspace), work.use
        )
    store_records(journal_dir(copy.workspace), copy.session_id, work.records)
    while work.has_more_records and work.records:
        work = await ask_machine(machine, ExportWork(copy.session_id, _sizes(copy)), ExportedWork)
        store_records(journal_dir(copy.workspace), copy.session_id, work.records)


def _next_launch(ours: LaunchSpec, theirs: LaunchSpec) -> LaunchSpec:
    """The settings for a session's next job. Its present one may tighten them, but not loosen."""
    if theirs.provider == ours.provider:
        ours = replace(ours, model=theirs.model, effort=theirs.effort, fast=theirs.fast)
    return held_to(ours, rights_of(theirs))


async def _exchange_files(
    machine: Machine,
    copy: SessionCopy,
    there: ExportedWorktree,
    note: OnNote,
    shell: WorktreeShell | None,
    *,
    may_send: bool,
) -> SessionCopy:
    theirs = there.state
    ids = (
        theirs.tip,
        theirs.tree,
        there.base,
        *filter(None, (theirs.merging, there.target_commit)),
    )
    if not all(map(_OBJECT_ID.fullmatch, ids)):
        raise Failure(f"machine {machine.name}: its answer names no commit")
    copy = replace(copy, git_dir=there.git_dir, worktree=there.name)
    copy = replace(copy, left_out=row_text(there.left_out, 400))
    copy = replace(copy, is_sandboxed=copy.is_sandboxed or there.is_sandboxed)
    if (worktree := worktree_of(copy.session_id)) is None or copy.agreed is None:
        copy, worktree = await _make_worktree(machine, copy, there, worktree)
    elif not copy.is_carried:
        await _fetch(machine, copy, there, Path(worktree.git_dir))
    has_news = theirs != copy.agreed or copy.is_being_replaced
    if has_news and copy.is_carried:  # Before the copy is read, as the user may edit it meanwhile.
        await _fetch(machine, copy, there, Path(worktree.git_dir))
    if copy.is_sandboxed and not worktree.sandboxed:
        save_record(worktree := replace(worktree, sandboxed=True))
    shell = shell or await plain_shell(worktree)
    ours, left_out = await read_state(shell)
    if ours != theirs and not has_news and copy.is_carried:
        if not may_send:
            return copy
        if left_out:
            raise Blocked("error", f"its copy cannot go back to {machine.name}: {left_out}")
        await _send(machine, copy, worktree, theirs, ours)
        return replace(copy, agreed=ours)
    if ours != theirs:
        if copy.agreed not in (None, ours):
            kept = await keep_state(worktree, ours, f"replaced-{ours.tree[:12]}")
            note(f"its copy here had changes that {machine.name} lacks; {kept} keeps them")
        save_copy(replace(require_copy(copy.session_id), is_being_replaced=True))
        await apply_state(shell, theirs)
        # A file that is no longer ignored, such as the user's `.env`, must not pass for work.
        await shell.git.run("clean", "--force", "--quiet", "-d")
    await adopt_check_files(shell, there.check_files)
    return replace(copy, agreed=theirs, is_being_replaced=False)


async def _make_worktree(
    machine: Machine, copy: SessionCopy, there: ExportedWorktree, begun: Worktree | None
) -> tuple[SessionCopy, Worktree]:
    """Make the copy's worktree at the commit that the session started from, or finish `begun`."""
    carried = checkout_named(there.repository)
    copy = replace(copy, is_carried=carried is not None, agreed=None, is_set_up=False)
    if carried and there.target not in ("", *carried.branches):
        raise Failure(f"machine {machine.name}: {row_text(there.target, 80)} was not carried there")
    if carried is None:
        make_directories(source := mirror_dir(copy))
        await Git(source).run("init", "--quiet", "--template=", "--initial-branch=no-checkout")
        await _fetch(machine, copy, there, source / ".git")
    elif not find_repository(source := Path(carried.checkout)):
        raise Failure(f"the checkout that it started from, {display_path(source)}, is gone")
    elif not await Git(source).commit_of(there.base):  # A fork starts from its session's commits.
        await _fetch(machine, copy, there, source)
    if begun and (found := find_repository(source)) and str(found.common_dir) != begun.git_dir:
        raise Failure(f"machine {machine.name}: it now names another repository for this session")
    if begun and not (checkout_of(begun) and await trio.Path(begun.path).is_dir()):
        await discard(replace(begun, port=0))
        begun = None
    if (worktree := begun) is None:
        worktree, _ = await create_worktree(
            str(source), copy.session_id, suggestion=there.name, base=there.base
        )
    # It gets ports, and so a teardown, only once the user has something run in it.
    worktree = replace(worktree, target=there.target, port=0)
    save_record(worktree)
    folder = real_path(Path(worktree.path, there.folder))
    workspace = str(folder) if folder.is_relative_to(worktree.path) else worktree.path
    return replace(copy, workspace=workspace), worktree


async def _fetch(machine: Machine, copy: SessionCopy, there: ExportedWorktree, into: Path) -> None:
    """The ref only has to last until the branch and the index have what it leads to."""
    git, ref = Git(into), f"refs/craze-incoming/{copy.session_id}"
    refspecs = [f"+{there.ref}:{ref}"]
    if not copy.is_carried and there.target_commit:
        refspecs += target_refspecs(there.target, there.target_commit)
    await fetch_refs(machine, into, there.git_dir, refspecs, is_mirror=not copy.is_carried)
    await git.run("update-ref", "-d", ref)


async def _send(
    machine: Machine, copy: SessionCopy, worktree: Worktree, old: WorkState, new: WorkState
) -> None:
    """Send the copy's state, and the target as it is now, which the session's diffs start from."""
    git_dir, ref = Path(worktree.git_dir), await keep_state(worktree, new, "outgoing")
    refspecs = [f"+{ref}:refs/craze/{copy.worktree}/incoming"]
    with await lock_pushes(machine, Repository(git_dir, git_dir, git_dir).key):
        with suppress(Failure):
            target = await target_of(worktree)
            refspecs += target_refspecs(target.name, target.commit)
        await push_refs(machine, git_dir, copy.git_dir, refspecs)
    await send_request(machine, ImportWork(session_id=copy.session_id, old=old, new=new))


async def settle_there(shell: WorktreeShell, note: OnNote) -> None:
    """Send back what a landing, a sync or a push did to the copy. A failure only costs a note."""
    try:
        copy, (ours, _) = require_copy(shell.worktree.session_id), await read_state(shell)
        has_changes = copy.agreed not in (None, ours) and not copy.is_being_replaced
        if is_reachable(copy) and copy.is_carried and has_changes:
            assert copy.agreed
            await _send(machine_of(copy), copy, shell.worktree, copy.agreed, ours)
            save_copy(replace(require_copy(copy.session_id), agreed=ours))
    except Failure as failure:
        note(f"its own worktree was not brought up to date: {failure}")


def _sizes(copy: SessionCopy) -> dict[str, int]:
    """What is here of the session's records. `state.json` is left out, so that it always comes."""
    journals = journals_of(copy.workspace, copy.session_id)
    results = ResultStore(copy.session_id).folder.glob("*-turn-*.json")
    sizes = {f"journal/{path.name}": path.stat().st_size for path in journals}
    return sizes | {f"results/{path.name}": 0 for path in results}


def store_records(journals: Path, session_id: str, parts: Sequence[RecordPart]) -> None:
    folders = {
        "journal": journals,
        "results": ResultStore(session_id).folder,
    }
    for part in parts:
        if not _RECORD_NAME.fullmatch(part.name):
            raise Failure(f"the other machine's {row_text(part.name)} is no record's name")
        kind, _, name = part.name.partition("/")
        make_directories(folders[kind])
        try:
            path, data = folders[kind] / name, base64.b64decode(part.data)
        except ValueError:
            raise Failure(f"the other machine's {part.name} is not in base64") from None
        is_journal = kind == "journal"
        if is_journal and _is_of_another(path, session_id):
            raise Failure(f"the other machine's {part.name} is another session's journal here")
        if part.offset:
            with path.open("r+b") as file:
                file.seek(min(part.offset, file.seek(0, os.SEEK_END)))
                file.write(data)
        else:
            replace_file(path, data)
        if is_journal and _is_of_another(path, session_id):
            path.unlink()  # It would be listed, and loaded, as a session of this machine.
            raise Failure(f"the other machine's {part.name} is another session's journal")


def _is_of_another(journal: Path, session_id: str) -> bool:
    return any(run.session_id != session_id for run in read_runs([journal]))


async def plain_shell(worktree: Worktree) -> WorktreeShell:
    """A shell with no sandbox, whose git runs none of the worktree's files. Raises `Failure`."""
    if (checkout := checkout_of(worktree)) is None or not await trio.Path(worktree.path).is_dir():
        raise Failure(f"the worktree {display_path(worktree.path)} is gone")
    filters = await Git(checkout.git_dir).settings(FILTER_COMMAND)
    variables = filtering_outside(Git(checkout.root), worktree, filters).variables
    return WorktreeShell(worktree=worktree, git_dir=checkout.git_dir, git_variables=variables)


async def run_setup_once(session_id: str, shell: WorktreeShell, report: OnNote) -> None:
    """Hooks and checks need the worktree's setup. A copy that is only read is spared it."""
    if require_copy(session_id).is_set_up or not (command := load_config().worktree_setup):
        return
    report("setting up its copy")
    worktree, confine = shell.worktree, shell.sandbox.confine if shell.sandbox else list
    await run_command("setup", command, worktree, source_checkout(worktree), confine, shell.watcher)
    save_record(replace(worktree, set_up_at=time()))
    save_copy(replace(require_copy(session_id), is_set_up=True))
