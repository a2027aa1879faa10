"""A worktree's own work: its files as they are now, against its merge base with the target.

Committed, uncommitted and untracked files all count. The repository is only read: git gets a copy
of the index, and writes new objects to a folder of ours.

Nothing in the worktree is run, since the agent wrote it. git never enters a submodule, and takes
its settings from the repository that the worktree's record names. The user's own filters, such as
git-crypt's, run in the user's checkout, in case their commands name a script of the project.
"""

import os
import re
import shutil
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.directories import make_directories
from craze.system.units import listed
from craze.workspace.checkpoints import text
from craze.workspace.checkpoints.changes import path_bytes, path_shown, path_text
from craze.workspace.checkpoints.file_selection import classify, gather
from craze.workspace.diffs.comparison import Comparison, WorkSize, borrowing, scratch_folder
from craze.workspace.git import FILTER_COMMAND, Git, GitFailed, join_paths, split_paths
from craze.workspace.repository import find_repository, real_path
from craze.workspace.worktrees.filters import filtering_outside
from craze.workspace.worktrees.merge_base import merge_base, tips_of
from craze.workspace.worktrees.record import Worktree, admin_dir
from craze.workspace.worktrees.target import TargetBranch, target_of
from protocol.frozen import frozen

# git must not write beside the real index, nor stop at line endings that it would warn of.
_OVERRIDES = {"core.splitIndex": "false", "core.safecrlf": "false", "core.compression": "1"}
_STATUS = ("status", "--porcelain=v2", "-z", "--no-renames", "--untracked-files=all")
_FIELDS_BEFORE_PATH = {b"1": 8, b"u": 10, b"?": 1}
_UPDATE = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
_REMOVE = ("update-index", "-z", "--force-remove", "--stdin")


@frozen
class OwnWork:
    comparison: Comparison
    """From `base` to the files as they are now. It can be read until the block ends."""
    base: str
    """The newest commit of the target that the worktree has taken in."""
    target: str
    """The target's name. Empty if there is none, and `base` is then where the branch began."""
    notice: str
    """What the comparison leaves out."""


async def work_size(worktree: Worktree, into: str = "") -> WorkSize:
    """Count the files and lines of the worktree's own work. Raises `Failure`."""
    async with open_own_work(worktree, into, as_stored=True) as work:
        return await work.comparison.size()


@asynccontextmanager
async def open_own_work(
    worktree: Worktree, into: str = "", *, objects: Path | None = None, as_stored: bool = False
) -> AsyncIterator[OwnWork]:
    """Compare the worktree with its target, or with the branch `into`. Raises `Failure`.

    New objects last as long as the block, unless `objects` names a folder to keep them in. A file
    under a filter is compared as people read it, or with `as_stored`, as a commit would hold it.
    """
    async with scratch_folder() as scratch:
        objects = objects or scratch / "objects"
        make_directories(objects)
        reader = _WorktreeReader(worktree, scratch, objects)
        await reader.read_settings()
        target = await _target_or_none(worktree, into)
        base, tree = await gather(partial(reader.find_base, target), reader.write_present_tree)
        comparison = Comparison(objects_git(worktree, objects), base, tree)
        if reader.filters and not as_stored:
            comparison = await reader.unfiltered(comparison)
        yield OwnWork(comparison, base, target.name if target else "", reader.notice())


def objects_git(worktree: Worktree, objects: Path) -> Git:
    """A `Git` that reads the repository's objects, and adds new ones to the folder `objects`.

    That folder stands in for the work tree, so that no `.gitattributes` can hide a change.
    """
    variables = {
        "GIT_DIR": worktree.git_dir,
        "GIT_WORK_TREE": str(objects),
        "GIT_INDEX_FILE": str(objects / "no-index"),
        "GIT_OBJECT_DIRECTORY": str(objects),
        "GIT_NO_REPLACE_OBJECTS": "1",
    }
    return borrowing(Git(objects, variables).with_settings(_OVERRIDES), worktree.git_dir)


async def _target_or_none(worktree: Worktree, into: str) -> TargetBranch | None:
    try:
        return await target_of(worktree, into)
    except Failure:
        if into:
            raise
        return None


class _WorktreeReader:
    """One reading of a worktree. Call `read_settings` first."""

    def __init__(self, worktree: Worktree, scratch: Path, objects: Path) -> None:
        self._worktree, self._scratch, self._root = worktree, scratch, real_path(worktree.path)
        self._admin = _admin_dir(worktree)
        variables = {
            **objects_git(worktree, objects).variables,
            "GIT_DIR": str(self._admin),
            "GIT_WORK_TREE": str(self._root),
            "GIT_INDEX_FILE": str(scratch / "index"),
        }
        self._git = self._filterless_git = Git(self._root, variables)
        self.filters: set[str] = set()
        self._setting_names: set[str] = set()
        self._too_large: list[bytes] = []
        self._nested: list[bytes] = []
        with suppress(FileNotFoundError):  # `copy2` keeps the mtime, which git relies on.
            shutil.copy2(self._admin / "index", scratch / "index")

    async def read_settings(self) -> None:
        """Find the user's filters, and prepare a git that runs them and one that runs none."""
        settings = await self._git.settings(rf"{FILTER_COMMAND}|^branch\..*\.merge$")
        self._setting_names = {each.key for each in settings}
        names = {
            each: found[1] for each in settings if (found := re.match(FILTER_COMMAND, each.key))
        }
        self.filters = {*names.values()}
        off = {each.key: "" for each in names}
        off |= {f"filter.{name}.required": "false" for name in self.filters}
        self._filterless_git = self._git.with_settings(off)
        self._git = filtering_outside(self._git, self._worktree, names)

    async def find_base(self, target: TargetBranch | None) -> str:
        if target is None:
            return self._worktree.base
        has_upstream = f"branch.{target.name}.merge" in self._setting_names
        tips = await trio.to_thread.run_sync(tips_of, self._admin)
        found = await merge_base(self._git, target, tips, with_upstream=has_upstream)
        return found or self._worktree.base

    async def write_present_tree(self) -> str:
        """Bring the index's copy up to date with the files, and write its tree."""
        paths, submodules = [], []
        for entry in await self._git.paths(*_STATUS, "--ignore-submodules=dirty"):
            if fields := _FIELDS_BEFORE_PATH.get(entry[:1]):  # Some settings add header lines.
                *about, path = entry.split(b" ", fields)
                if path.endswith(b"/"):
                    self._nested.append(path)
                elif fields > 1 and about[2].startswith(b"S"):
                    submodules.append(path)
                else:
                    paths.append(path)
        found = await trio.to_thread.run_sync(classify, self._root, paths)
        self._too_large = found.skipped
        await _run_on(self._git, _REMOVE, found.absent)
        await _run_on(self._git, _UPDATE, [*found.files, *submodules])
        return await self._git.line("write-tree")

    async def unfiltered(self, stored: Comparison) -> Comparison:
        """The same comparison, with each changed file that has a filter as a checkout holds it.

        A file that is too large, or that its filter cannot restore, stays as it is stored.
        """
        changes = {path_bytes(each.path): each for each in await stored.changes()}
        asking = ("check-attr", "-z", "--stdin", "filter")
        said = split_paths(await self._git.run(*asking, stdin=join_paths(changes)))
        names = dict(zip(said[::3], map(os.fsdecode, said[2::3]), strict=True))
        filtered = [path for path, name in names.items() if name in self.filters]
        found = await trio.to_thread.run_sync(classify, self._root, filtered)
        if not (paths := [*found.files, *found.absent]):
            return stored
        try:
            old = await self._restored(stored.old, [path for path in paths if changes[path].old])
        except GitFailed:
            return stored
        return Comparison(stored.git, old, await _with_raw_files(self._filterless_git, found.files))

    async def _restored(self, base: str, paths: Sequence[bytes]) -> str:
        """The tree of `base`, with these files run through their filters."""
        (folder := self._scratch / "old").mkdir()
        place = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(self._scratch / "old-index")}
        git = Git(folder, {**self._git.variables, **place})
        await git.run("read-tree", base)
        await _run_on(git, ("checkout-index", "-z", "--stdin"), paths)
        filterless_git = Git(folder, {**self._filterless_git.variables, **place})
        return await _with_raw_files(filterless_git, paths)

    def notice(self) -> str:
        nested = _shown(self._nested)
        remarks = (
            text.too_large(_shown(self._too_large)),
            f"not shown, being another repository: {listed(nested)}" if nested else "",
        )
        return "; ".join(filter(None, remarks))


def _admin_dir(worktree: Worktree) -> Path:
    """The folder with the worktree's HEAD and index. Its `.git` file is only a hint."""
    common, hinted = Path(worktree.git_dir), find_repository(worktree.path)
    if os.path.isdir(worktree.path):  # noqa: PTH112 - `Path.is_dir` can raise
        if admin := admin_dir(common, worktree, first=hinted.git_dir.name if hinted else ""):
            return admin
        raise Failure(f"git no longer knows the worktree {display_path(worktree.path)}")
    raise Failure(f"the worktree {display_path(worktree.path)} is gone")


async def _with_raw_files(filterless_git: Git, paths: Sequence[bytes]) -> str:
    """Write the index's tree, with these files read afresh although their dates are unchanged."""
    await _run_on(filterless_git, _REMOVE, paths)
    await _run_on(filterless_git, _UPDATE, paths)
    return await filterless_git.line("write-tree")


async def _run_on(git: Git, command: Sequence[str], paths: Sequence[bytes]) -> None:
    if paths:
        await git.run(*command, stdin=join_paths(paths))


def _shown(paths: Iterable[bytes]) -> list[str]:
    return [path_shown(path_text(path)) for path in paths]
