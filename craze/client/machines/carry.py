"""Carrying a checkout's commit to another machine, which then needs no clone and no forge token.

Each repository of this machine has one there, with no files checked out. It keeps the history, so
only the first carry is large. `tasks/bring_home.py` is the way back.
"""

import posixpath
import re
import secrets
from dataclasses import replace

from craze.client.machines.machine import Machine
from craze.client.machines.transfer import ask_machine, is_reachable, machine_of, push_refs
from craze.errors import Failure
from craze.store.copies import (
    CarriedCheckout,
    SessionCopy,
    carried_checkout,
    checkout_named,
    copies_dir,
    copy_of,
    save_carried_checkout,
    save_copy,
)
from craze.store.index import saved_row
from craze.store.paths import cache_dir, display_path
from craze.system.ids import short_id
from craze.system.locks import Lock, take_lock
from craze.system.terminal_text import row_text
from craze.system.units import counted, listed
from craze.workspace.git import Git
from craze.workspace.repository import Repository, find_repository, real_path
from craze.workspace.worktrees.record import BRANCH_PREFIX, worktree_of
from craze.workspace.worktrees.removal import refuse_removal
from craze.workspace.worktrees.submodules import submodules_of
from craze.workspace.worktrees.target import starting_branch
from protocol.frozen import frozen
from protocol.transfer import ExportedWork, ExportWork, OpenedRepository, OpenRepository

_ALREADY_SAID = re.compile(r"craze purge: session \w+ was (stopped, but )?not purged: ")


@frozen
class CarriedCommit:
    """Where a session with a worktree is to start on the other machine."""

    directory: str
    base: str
    """For `LaunchSpec.base`. It names the commit, and says which branch that came from."""


async def carry_commit(
    machine: Machine, directory: str, base: str = "", *, commit: str = ""
) -> CarriedCommit:
    """Send the commit `base`, or `HEAD`, of the checkout around `directory`. Raises `Failure`.

    With `commit`, the session starts from that, and `base` only gives its target.
    """
    if (source := find_repository(directory)) is None:
        where = display_path(real_path(directory))
        raise Failure(f"{where} is in no git repository to carry; -C names one on {machine.name}")
    git = Git(source.root)
    if not (tip := await git.commit_of(base or "HEAD")):
        raise Failure(f"{row_text(base, 80) or 'HEAD'} is no commit of {display_path(source.root)}")
    commit = commit or tip
    branch = await starting_branch(source, base, is_fork=False)
    # The branch there may move before the session starts, so the base is a ref that never does.
    ref = f"refs/remotes/{commit[:16]}/{branch}" if branch else f"refs/tags/carried/{commit[:16]}"
    folder = str(real_path(directory).relative_to(source.root))
    settings = await git.settings(r"^user\.(name|email)$")
    user = {each.key.removeprefix("user."): each.value for each in settings}
    name = await _note_carry(source, branch)
    with await lock_pushes(machine, source.key):
        request = OpenRepository(name=name, folder=folder, user=user)
        there = (await ask_machine(machine, request, OpenedRepository)).path
        refspecs = [f"+{commit}:{ref}", *target_refspecs(branch, tip)]
        await push_refs(machine, source.root, there, refspecs)
    return CarriedCommit(posixpath.normpath(f"{there}/{folder}"), ref)


async def left_behind(directory: str) -> str:
    """Say what a carried commit of this checkout will lack, or return `""`. Raises `Failure`."""
    if (source := find_repository(directory)) is None:
        return ""
    submodules = [each.path for each in await submodules_of(source) if each.is_cloned]
    in_lfs = await Git(source.root).paths("ls-files", "-z", ":(attr:filter=lfs)")
    parts = []
    if submodules:
        parts.append(f"no files of the submodule {row_text(listed(submodules), 200)}")
    if in_lfs:
        parts.append(f"only pointers for {counted(len(in_lfs), 'Git LFS file')}")
    return f"the session gets {', and '.join(parts)}: those are not carried" if parts else ""


def is_carried_base(base: str) -> bool:
    return re.match(r"refs/(remotes|tags/carried)/[0-9a-f]{16}(/|$)", base) is not None


def target_refspecs(branch: str, commit: str) -> list[str]:
    """What keeps a target there as it is here. A name like those of craze's may be a session's."""
    is_safe = branch and not branch.startswith(BRANCH_PREFIX)
    return [f"+{commit}:refs/heads/{branch}"] if is_safe else []


async def lock_pushes(machine: Machine, repository_key: str) -> Lock:
    """git fails one of two pushes that move the same ref at once."""
    name = machine.name.encode().hex()[:64]
    return await take_lock(cache_dir("landings") / f"push-{repository_key}-{name}.lock")


async def _note_carry(source: Repository, branch: str) -> str:
    """Record the checkout and its branch, and return the repository's name on other machines."""
    with await take_lock(copies_dir() / "lock"):
        name = f"{source.key}-{secrets.token_hex(6)}"
        known = carried_checkout(source.key) or CarriedCheckout(name=name, checkout="")
        branches = tuple(dict.fromkeys(filter(None, (*known.branches, branch))))
        if (new := replace(known, checkout=str(source.root), branches=branches)) != known:
            save_carried_checkout(source.key, new)
        return known.name


async def is_carried_from_here(machine: Machine, session_id: str) -> bool:
    """Whether the session works in a repository that `carry_commit` made, as a fork of one does."""
    if not (copies_dir() / "checkouts").exists():
        return False
    there = (await ask_machine(machine, ExportWork(session_id), ExportedWork)).worktree
    return bool(there and checkout_named(there.repository))


def remember_session(
    machine: Machine,
    session_id: str,
    title: str = "",
    *,
    worktree: str = "",
    is_sandboxed: bool = False,
) -> None:
    """Record where a session runs, so that its work can be brought home. Raises `Failure`."""
    assert machine.route
    # Its files and results would be replaced by whatever the other machine sends.
    if not copy_of(session_id) and (worktree_of(session_id) or saved_row(session_id)):
        raise Failure(f"{short_id(session_id)} is a session of this machine; leave out --machine")
    nowhere = str(copies_dir() / session_id)  # It has no folder here until its work first comes.
    copy = copy_of(session_id) or SessionCopy(
        session_id=session_id,
        machine="",
        route=machine.route,
        title=title,
        worktree=worktree,
        workspace=nowhere,
        is_sandboxed=is_sandboxed,
    )
    if (new := replace(copy, machine=machine.name, route=machine.route)) != copy:
        save_copy(new)


async def purge_there(copy: SessionCopy, *, force: bool) -> None:
    """Purge a session on its own machine, unless its copy here has to stay. Raises `Failure`."""
    if worktree := worktree_of(copy.session_id):
        await refuse_removal(worktree, force=force)
    if copy.job and not force and is_reachable(copy_of(copy.session_id) or copy):
        raise Failure("its job has not ended, and may have more work; --force removes that too")
    if copy.job or not is_reachable(copy):  # The hub removes a job that has lost its copy.
        return
    machine, flags = machine_of(copy), ["--force"] if force else []
    try:
        await machine.run_craze("purge", *flags, copy.session_id)
    except Failure as failure:
        if f"no session {copy.session_id}" not in str(failure):
            raise Failure(_ALREADY_SAID.sub("", str(failure), 1)) from None
