"""The far side of a link: what `craze transfer` answers to the craze of another machine."""

import base64
import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from craze.client.find import NoSession, running_sessions
from craze.client.follow.wait_for_task import read_landing_progress
from craze.client.images import attach_image
from craze.client.machines.machine import LOCAL
from craze.errors import Failure
from craze.fleet.deletion import stopped_and_claimed
from craze.fleet.next_step_finder import NextStepFinder
from craze.fleet.remote_steps import RemoteStep, RemoteSteps
from craze.fleet.saved_transcript import saved_transcript
from craze.fleet.sessions import KnownSession, read_fleet
from craze.fleet.update import tighten_session
from craze.store.callers import require_no_limit
from craze.store.copies import carried_dir
from craze.store.read_marks import mark_read
from craze.store.runs import journals_of
from craze.store.turn_results import ResultStore
from craze.store.usage_ledger import use_of
from craze.system.directories import make_directories
from craze.system.locks import take_lock
from craze.system.login_shell import login_environment
from craze.tasks.bring_home import plain_shell
from craze.tasks.pools import in_job
from craze.tasks.session_diff import read_diff, shown_contents
from craze.tasks.session_sandbox import is_sandboxed, open_shell
from craze.tasks.work_access import require_idle, wait_for_lock, worktree_to_work_in
from craze.workspace.checkpoints.review import turn_summaries
from craze.workspace.git import Git
from craze.workspace.landing.blocked import Blocked
from craze.workspace.landing.check_files import check_files
from craze.workspace.landing.merging import require_own_branch
from craze.workspace.landing.work_state import apply_state, keep_state, read_state
from craze.workspace.landing.worktree_shell import WorktreeShell, has_had_sandbox
from craze.workspace.repository import real_path
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.target import target_of
from protocol import transfer
from protocol.control.limits import MAX_SNAPSHOT
from protocol.text import MIB
from protocol.transcript.snapshots import take_snapshot

_RECORD_BYTES = 8 * MIB
"""How much of a session's records one answer holds."""
_NO_BRANCH = "refs/heads/craze-has-no-checkout-here"


async def answer(request: transfer.TransferRequest) -> object:
    """Raises `Failure` or `Refusal`."""
    require_no_limit("answer another machine")
    _check_names(request)
    match request:
        case transfer.GetRoom():
            return _room()
        case transfer.OpenRepository():
            return await _open_repository(request)
        case transfer.ExportWork():
            return await _export(request)
        case transfer.ImportWork():
            await _import(request)
        case transfer.ReadTurn():
            return (await read_diff(request.session_id, request.turn, keeps_files=True))[0]
        case transfer.ReadBlobs():
            contents = await shown_contents(request.session_id, 1, request.ids)
            return transfer.Blobs(tuple(base64.b64encode(each).decode() for each in contents))
        case transfer.GetNextSteps():
            return await _next_steps(request)
        case transfer.GetLanding():
            return read_landing_progress(request.session_id)
        case transfer.ReadKeys():
            return await _keys(request.session_id)
        case transfer.MarkRead():
            mark_read(request.session_id, turn=request.turn)
        case transfer.ReadTranscript():
            model, workspace = await saved_transcript(LOCAL, request.session_id)
            return transfer.SavedTranscript(take_snapshot(model, MAX_SNAPSHOT), workspace)
        case transfer.SaveImage():
            return _save_image(request.data)
        case transfer.Tighten():
            await tighten_session(request.session_id, request.level)
        case transfer.StopIfIdle():
            session = read_fleet().find(request.session_id)
            (await stopped_and_claimed(session, if_idle=True)).release()
        case _:
            return await in_job.answer(request)
    return {}


def _check_names(request: transfer.TransferRequest) -> None:
    """These go into paths and command lines."""
    for name in ("session_id", "name", "folder", "repository", "workspace"):
        if "\0" in getattr(request, name, ""):
            raise Failure(f"the request's {name} holds a NUL character")


def _save_image(data: str) -> transfer.SavedImage:
    try:
        return transfer.SavedImage(str(attach_image(base64.b64decode(data))))
    except ValueError:
        raise Failure("the image is not in base64") from None


async def _keys(session_id: str) -> transfer.Keys:
    """A session that another machine starts has the login shell's variables."""
    from craze.tasks.work_account import keys_in_reach  # It imports the HTTP client.

    session, own = read_fleet().find(session_id), dict(os.environ)
    keys = keys_in_reach(session, own) | keys_in_reach(session, await login_environment(own))
    return transfer.Keys(tuple(keys))


def _room() -> transfer.Room:
    import psutil

    return transfer.Room(
        cores=os.cpu_count() or 1,
        load=os.getloadavg()[0],
        free_bytes=psutil.virtual_memory().available,
        sessions=len(running_sessions()),
    )


async def _open_repository(request: transfer.OpenRepository) -> transfer.OpenedRepository:
    root = carried_dir() / request.name
    is_inside = real_path(root / request.folder).is_relative_to(root)
    if not (re.fullmatch(r"\w[\w-]*", request.name) and is_inside):
        raise Failure("that is no name of a repository and a folder in it")
    make_directories(root / request.folder)
    git = Git(root)
    with await take_lock(carried_dir() / "lock"):
        await git.run("init", "--quiet", "--template=")
        await git.run("symbolic-ref", "HEAD", _NO_BRANCH)  # git refuses a push to that branch.
        await git.run("config", "receive.shallowUpdate", "true")
        for key in request.user.keys() & {"name", "email"}:
            await git.run("config", "--", f"user.{key}", request.user[key])
    return transfer.OpenedRepository(str(root))


async def _export(request: transfer.ExportWork) -> transfer.ExportedWork:
    try:
        session = read_fleet().find(request.session_id, deleted=None)
    except NoSession:
        return transfer.ExportedWork(is_known=False)
    results = ResultStore(session.id)
    ended, busy = results.state().count, await _why_busy(session)
    worktree = await _export_worktree(session) if worktree_of(session.id) else None
    if not (busy := busy or await _why_busy(session)) and results.state().count != ended:
        busy = Blocked("busy", "it has just run a turn")
    records, has_more = (
        ((), False)
        if request.sizes is None
        else new_records(session.workspace, session.id, request.sizes)
    )
    return transfer.ExportedWork(
        title=session.title,
        provider=session.provider,
        busy=str(busy or ""),
        is_asking=bool(busy and busy.reason == "needs_input"),
        turns=await turn_summaries(session.id),
        worktree=worktree,
        records=records,
        has_more_records=has_more,
        launch=session.rows[0].launch if session.rows else None,
        use=use_of(session.id),
    )


async def _why_busy(session: KnownSession) -> Blocked | None:
    try:
        await require_idle(session)
    except Blocked as blocked:
        return blocked
    return None


@asynccontextmanager
async def open_state_shell(session: KnownSession) -> AsyncIterator[WorktreeShell]:
    worktree = worktree_to_work_in(session)
    if has_had_sandbox(worktree):
        async with open_shell(session, worktree) as shell:
            yield shell
    else:
        yield await plain_shell(worktree)


async def _export_worktree(session: KnownSession) -> transfer.ExportedWorktree:
    async with open_state_shell(session) as shell:
        (state, left_out), off_branch = await read_state(shell), ""
        of_checks = await check_files(shell)
        try:
            await require_own_branch(shell)
        except Blocked as blocked:
            off_branch = str(blocked)
    worktree, folder = shell.worktree, real_path(session.workspace)
    root = Path(worktree.git_dir).parent
    exported = transfer.ExportedWorktree(
        name=worktree.name,
        git_dir=worktree.git_dir,
        repository=root.name if root.parent == carried_dir() else "",
        folder=str(folder.relative_to(shell.root)) if folder.is_relative_to(shell.root) else "",
        base=worktree.base,
        target=worktree.target,
        is_sandboxed=is_sandboxed(session),
        state=state,
        ref=await keep_state(worktree, state, "outgoing"),
        left_out=left_out,
        off_branch=off_branch,
        check_files=of_checks,
    )
    with suppress(Failure):
        target = await target_of(worktree)
        return replace(exported, target=target.name, target_commit=target.commit)
    return exported


def new_records(
    workspace: str, session_id: str, sizes: Mapping[str, int]
) -> tuple[tuple[transfer.RecordPart, ...], bool]:
    """What the asker lacks, and whether there is more. A journal only grows."""
    parts, room = list[transfer.RecordPart](), _RECORD_BYTES
    for name, path in _record_files(workspace, session_id):
        is_journal = name.startswith("journal/")
        if room <= 0:
            return tuple(parts), True
        if not is_journal and name in sizes:
            continue
        offset = sizes.get(name, 0)
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(offset)
            if data := file.read(room if is_journal else -1):
                parts.append(transfer.RecordPart(name, offset, base64.b64encode(data).decode()))
                room -= len(data)
    return tuple(parts), room <= 0


def _record_files(workspace: str, session_id: str) -> Iterator[tuple[str, Path]]:
    """The state comes last, since it names the newest result."""
    for path in journals_of(workspace, session_id):
        yield f"journal/{path.name}", path
    folder = ResultStore(session_id).folder
    for path in (*sorted(folder.glob("*-turn-*.json")), folder / "state.json"):
        yield f"results/{path.name}", path


async def _import(request: transfer.ImportWork) -> None:
    session = read_fleet().find(request.session_id)
    with await wait_for_lock(f"work-{session.id}", session, lambda _: None):
        async with open_state_shell(session) as shell:
            await require_own_branch(shell)
            state, left_out = await read_state(shell)
            await require_idle(session)
            if left_out or state != request.old:
                raise Failure(left_out or "its files have changed meanwhile")
            await keep_state(shell.worktree, state, f"replaced-{state.tree[:12]}")
            await apply_state(shell, request.new)


async def _next_steps(request: transfer.GetNextSteps) -> RemoteSteps:
    finder, running = NextStepFinder(), {each.craze_session_id for each in running_sessions()}
    await finder.read_records({each: each in running for each in request.session_ids})
    await finder.measure(finder.unmeasured(), at_once=2)
    return RemoteSteps(
        {
            each: RemoteStep(
                finder.step_of(each, is_busy=each in request.busy), finder.pull_of(each)
            )
            for each in request.session_ids
        }
    )
