"""Creating a session's branch and worktree. If any step fails, both are removed again."""

import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.child import GroupWatcher
from craze.system.files import os_error_text, os_errors_as
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from craze.workspace.repository import Repository, find_repository, real_path, require_repository
from craze.workspace.shell import Confine
from craze.workspace.worktrees.copy_changes import copy_included
from craze.workspace.worktrees.filters import link_filter_files, with_users_filters
from craze.workspace.worktrees.names import checked_name
from craze.workspace.worktrees.origin import origin_of
from craze.workspace.worktrees.ports import free_block
from craze.workspace.worktrees.record import (
    BRANCH_PREFIX,
    Worktree,
    checkout_of,
    drop_records_of,
    main_checkout,
    save_record,
    source_checkout,
    take_worktrees_lock,
    worktrees_dir,
)
from craze.workspace.worktrees.removal import discard
from craze.workspace.worktrees.setup import run_command
from craze.workspace.worktrees.submodules import check_out_submodules
from craze.workspace.worktrees.target import starting_branch

_UNDO_SECONDS = 60
_CLOCK_TICK = 0.02
"""File times lag the clock by less than this. Waiting it out dates later writes after the setup."""


async def create_worktree(
    directory: str,
    session_id: str,
    *,
    name: str = "",
    suggestion: str = "",
    base: str = "",
    start_commit: str = "",
    setup: str = "",
    with_included: bool = True,
    fill: Callable[[Repository, Path], Awaitable[None]] | None = None,
    watcher: GroupWatcher | None = None,
    confined: Callable[[Path], AbstractAsyncContextManager[Confine]] | None = None,
) -> tuple[Worktree, Path]:
    """Create a worktree, and return it with the folder in it that matches `directory`.

    A `name` that is taken is refused, and a `suggestion` that is taken gets a number. `fill` is
    called with the source and the fresh checkout. Then the files of `.worktreeinclude` are copied,
    and the `setup` command runs, inside the sandbox that `confined` opens. The branch begins at
    `start_commit` if that is given, and `base` then only gives the target. Raises `Failure`.
    """
    source = require_repository(directory, "a worktree")
    first_choice = Worktree(
        session_id=session_id,
        name=checked_name(name or suggestion or short_id(session_id)),
        path="",
        branch="",
        base=await Git(source.root).base_commit(start_commit or base),
        target=await starting_branch(source, base, is_fork=fill is not None),
        git_dir=str(source.common_dir),
        source=origin.directory if (origin := origin_of(str(source.root))) else str(source.root),
        sandboxed=confined is not None,
    )
    worktree = None
    try:
        with await take_worktrees_lock():
            worktree = await _reserve(source, first_choice, is_exact=bool(name))
            await _add(Git(source.root), worktree)
        path = Path(worktree.path)
        await _check_out(worktree, source)
        if fill:
            await fill(source, path)
        has_included = with_included and await copy_included(source, path)
        if setup:
            async with confined(path) if confined else nullcontext(list) as confine:
                await run_command("setup", setup, worktree, source.root, confine, watcher)
        set_up_at = time.time() if setup or has_included else 0
        save_record(worktree := replace(worktree, set_up_at=set_up_at))
        if set_up_at:
            await trio.sleep(_CLOCK_TICK)
        return worktree, _matching_directory(directory, source, path)
    except BaseException as error:
        if worktree:
            # What cannot be removed keeps its record, so `craze doctor` finds it.
            with trio.move_on_after(_UNDO_SECONDS, shield=True), suppress(OSError, Failure):
                await discard(worktree if setup else replace(worktree, port=0))  # No teardown.
        if isinstance(error, OSError):
            raise Failure(f"cannot make the worktree: {os_error_text(error)}") from None
        raise


async def _reserve(source: Repository, wanted: Worktree, *, is_exact: bool) -> Worktree:
    """Give `wanted` a free name, with its branch and path, and its ports."""
    for number in count(1):
        name = wanted.name if number == 1 else f"{wanted.name}-{number}"
        path, branch = real_path(worktrees_dir()) / source.key / name, BRANCH_PREFIX + name
        if await Git(source.root).commit_of(f"refs/heads/{branch}"):
            obstacle = f"the branch {branch}"
        elif await trio.Path(path).exists():
            obstacle = display_path(path)
        else:
            break
        if is_exact:
            raise Failure(f"the worktree name {name} is taken: {obstacle} exists")
    return replace(wanted, name=name, path=str(path), branch=branch, port=free_block(str(path)))


async def _add(git: Git, worktree: Worktree) -> None:
    drop_records_of(worktree.path)
    save_record(worktree)  # First, so that doctor finds whatever a killed host leaves.
    with trio.move_on_after(_UNDO_SECONDS, shield=True):
        new_branch = ("--no-track", "-b", worktree.branch)
        await git.run("worktree", "add", "--no-checkout", *new_branch, worktree.path, worktree.base)
        return
    raise Failure(f"git took more than {_UNDO_SECONDS} s to add the worktree")


async def _check_out(worktree: Worktree, source: Repository) -> None:
    checkout = checkout_of(worktree)
    assert checkout
    await link_filter_files(checkout)
    git = await with_users_filters(worktree, checkout)
    status, _, stderr = await git.attempt("reset", "--quiet", "--hard", "--no-recurse-submodules")
    if status:  # A filter's own words come before git's, and say more.
        lines = stderr.decode(errors="replace").strip().splitlines() or [f"exit status {status}"]
        said = row_text("; ".join(dict.fromkeys((lines[0], lines[-1]))), 300)
        raise Failure(f"the worktree's files cannot be checked out: {said}")
    await check_out_submodules(checkout, [source, *_users_checkouts(worktree)])


async def update_submodules(worktree: Worktree) -> None:
    """Make the submodules follow a merge, or the next commit would undo what it did to them.

    Raises `Failure`.
    """
    with os_errors_as("cannot check out a submodule"):
        if checkout := checkout_of(worktree):
            await check_out_submodules(checkout, _users_checkouts(worktree))


def _users_checkouts(worktree: Worktree) -> list[Repository]:
    """Each checkout has its own copies of the submodules."""
    common_dir, source = Path(worktree.git_dir), find_repository(source_checkout(worktree))
    main = Repository(main_checkout(worktree), common_dir, common_dir)
    return (
        [main, source] if source and source != main and source.common_dir == common_dir else [main]
    )


def _matching_directory(directory: str, source: Repository, path: Path) -> Path:
    """The worktree's counterpart of `directory`, or the worktree's root if it has none.

    The base commit may lack that folder, or have a link there that leads out of the worktree.
    """
    inside_dir = path / real_path(directory).relative_to(source.root)
    return inside_dir if inside_dir.is_dir() and real_path(inside_dir) == inside_dir else path
