"""Creating a session's branch and worktree. If any step fails, both are removed again."""

import re
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.child import GroupWatcher
from craze.system.files import os_error_text
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from craze.workspace.repository import Repository, find_repository, real_path
from craze.workspace.shell import Confine, run_shell
from craze.workspace.worktrees.record import (
    BRANCH_PREFIX,
    Worktree,
    drop_records_of,
    save_record,
    worktrees_dir,
)
from craze.workspace.worktrees.removal import discard, take_worktrees_lock
from craze.workspace.worktrees.target import starting_branch
from protocol.control.launch import WORKTREE_SETUP_SECONDS

_NAME = re.compile(r"[A-Za-z0-9_]+([.-]+[A-Za-z0-9_]+)*")
_NAME_LENGTH = 64
_UNDO_SECONDS = 60
_CLOCK_TICK = 0.02
"""File times lag the clock by less than this. Waiting it out dates later writes after the setup."""


async def create_worktree(
    directory: str,
    session_id: str,
    *,
    name: str = "",
    base: str = "",
    setup: str = "",
    fill: Callable[[Repository, Path], Awaitable[None]] | None = None,
    watcher: GroupWatcher | None = None,
    confined: Callable[[Path], AbstractAsyncContextManager[Confine]] | None = None,
) -> tuple[Worktree, Path]:
    """Create a worktree, and return it with the folder in it that matches `directory`.

    `fill` is called with the source and the fresh checkout. Then the `setup` command runs there,
    inside the sandbox that `confined` opens. Raises `Failure`.
    """
    if (source := find_repository(directory)) is None:
        raise Failure(
            f"a worktree needs a git repository, and {display_path(directory)} is in none"
        )
    name = _checked_name(name or short_id(session_id))
    worktree = Worktree(
        session_id=session_id,
        name=name,
        path=str(real_path(worktrees_dir()) / source.key / name),
        branch=BRANCH_PREFIX + name,
        base=await _base_commit(Git(source.root), base),
        target=await starting_branch(source, base, is_fork=fill is not None),
        git_dir=str(source.common_dir),
        set_up_at=None if setup else 0,
    )
    path, is_ours = Path(worktree.path), False
    try:
        with await take_worktrees_lock():
            await _refuse_taken(Git(source.root), worktree)
            is_ours = True
            await _add(Git(source.root), worktree)
        await Git(path).run("reset", "--quiet", "--hard", "--no-recurse-submodules")
        if fill:
            await fill(source, path)
        if setup:
            async with confined(path) if confined else nullcontext(list) as confine:
                await _set_up(setup, source, path, watcher, confine)
            save_record(worktree := replace(worktree, set_up_at=time.time()))
            await trio.sleep(_CLOCK_TICK)
        return worktree, _matching_directory(directory, source, path)
    except BaseException as error:
        if is_ours:
            # What cannot be removed keeps its record, so `craze doctor` finds it.
            with trio.move_on_after(_UNDO_SECONDS, shield=True), suppress(OSError, Failure):
                await discard(worktree)
        if isinstance(error, OSError):
            raise Failure(f"cannot make {display_path(path)}: {os_error_text(error)}") from None
        raise


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name) or len(name) > _NAME_LENGTH or re.search(r"\.\.|\.lock$", name):
        raise Failure(
            f"a worktree's name is up to {_NAME_LENGTH} letters, digits and '_', "
            "with '-' or '.' between them"
        )
    return name


async def _base_commit(git: Git, base: str) -> str:
    if commit := await git.commit_of(base or "HEAD"):
        return commit
    if base:
        raise Failure(
            f"the base {row_text(base, 80)} is no commit of {display_path(git.directory)}"
        )
    raise Failure(
        f"a worktree needs a commit to start from: {display_path(git.directory)} has none"
    )


async def _refuse_taken(git: Git, worktree: Worktree) -> None:
    taken = f"the worktree name {worktree.name} is taken"
    if await git.commit_of(f"refs/heads/{worktree.branch}"):
        raise Failure(f"{taken}: the branch {worktree.branch} exists")
    if await trio.Path(worktree.path).exists():
        raise Failure(f"{taken}: {display_path(worktree.path)} exists")


async def _add(git: Git, worktree: Worktree) -> None:
    drop_records_of(worktree.path)
    save_record(worktree)  # First, so that doctor finds whatever a killed host leaves.
    with trio.move_on_after(_UNDO_SECONDS, shield=True):
        new_branch = ("--no-track", "-b", worktree.branch)
        await git.run("worktree", "add", "--no-checkout", *new_branch, worktree.path, worktree.base)
        return
    raise Failure(f"git took more than {_UNDO_SECONDS} s to add the worktree")


async def _set_up(
    command: str, source: Repository, path: Path, watcher: GroupWatcher | None, confine: Confine
) -> None:
    variables = {"CRAZE_SOURCE": str(source.root)}
    with trio.move_on_after(WORKTREE_SETUP_SECONDS):
        ran = await run_shell(command, path, variables=variables, confine=confine, watcher=watcher)
        if not ran.exit_code:
            return
        last_line = row_text(ran.output.rpartition("\n")[2])
        raise Failure(
            f"the worktree's setup command failed with exit status {ran.exit_code}"
            + (last_line and f": {last_line}")
        )
    raise Failure(f"the worktree's setup command took more than {WORKTREE_SETUP_SECONDS} s")


def _matching_directory(directory: str, source: Repository, path: Path) -> Path:
    """The worktree's counterpart of `directory`, or the worktree's root if it has none.

    The base commit may lack that folder, or have a link there that leads out of the worktree.
    """
    inside_dir = path / real_path(directory).relative_to(source.root)
    return inside_dir if inside_dir.is_dir() and real_path(inside_dir) == inside_dir else path
