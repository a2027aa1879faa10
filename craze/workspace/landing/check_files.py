"""Remembers which files of a worktree a check left behind, so that no commit takes them for work.

They stay where they are until the next commit, since the agent may want to read them. A file that
anybody changes in the meantime is theirs again.
"""

import json
import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import read_text, replace_file
from craze.workspace.git import join_paths
from craze.workspace.landing.worktree_shell import WorktreeShell, listed_paths

_FILE = "craze-check-files.json"
"""In the worktree's git directory. It maps each path to its `changed_at`."""
_NOTING_SECONDS = 30


@asynccontextmanager
async def noting_check_files(shell: WorktreeShell) -> AsyncIterator[None]:
    """Note the files that are unchanged before the block, and new or changed after it."""
    before = None
    with suppress(Failure):  # A check must run even in a worktree that git cannot read.
        before = await unstaged_files(shell) - {*left_by_checks(shell)}
    try:
        yield
    finally:
        with trio.move_on_after(_NOTING_SECONDS, shield=True), suppress(Failure, OSError):
            if before is not None:
                _note(shell, await unstaged_files(shell) - before)


async def adopt_check_files(shell: WorktreeShell, paths: Collection[str]) -> None:
    """Note what a check left on another machine. The files came from there staged."""
    if paths:
        listing = join_paths(os.fsencode(f":(literal){path}") for path in paths)
        from_stdin = "--pathspec-from-file=-", "--pathspec-file-nul"
        await shell.git.run("reset", "--quiet", *from_stdin, stdin=listing)
        _note(shell, {*paths} & await unstaged_files(shell))


async def check_files(shell: WorktreeShell) -> tuple[str, ...]:
    """What a check left, less what the agent has staged or git has come to ignore since."""
    left = left_by_checks(shell)
    return tuple(sorted({*left} & await unstaged_files(shell))) if left else ()


def _note(shell: WorktreeShell, paths: Collection[str]) -> None:
    stamps = {path: changed_at(shell.root / path) for path in paths}
    replace_file(shell.git_dir / _FILE, json.dumps(stamps).encode(), durable=False)


def left_by_checks(shell: WorktreeShell) -> list[str]:
    """The files that are still as a check left them."""
    with suppress(OSError, ValueError):
        stamps = json.loads(read_text(shell.git_dir / _FILE))
        return sorted(path for path in stamps if changed_at(shell.root / path) == stamps[path])
    return []


async def unstaged_files(shell: WorktreeShell) -> set[str]:
    listing = ("ls-files", "-z", "--others", "--modified", "--exclude-standard")
    return {path for path in await listed_paths(shell.git, *listing) if not path.endswith("/")}


def changed_at(path: Path) -> int:
    """When the file last changed, in nanoseconds, or 0 if it is not there."""
    with suppress(OSError):
        return path.lstat().st_ctime_ns
    return 0
