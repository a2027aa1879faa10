"""A worktree's ignored files: which may be somebody's work, and keeping those past a purge."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import trio

from craze.errors import Failure
from craze.store.index import session_rows
from craze.store.paths import display_path
from craze.system.directories import make_directories
from craze.system.ids import short_id
from craze.system.units import listed
from craze.workspace.checkpoints.changes import path_on_disk
from craze.workspace.checkpoints.log import read_checkpoint_log
from craze.workspace.git import IGNORED_ONLY, Git
from craze.workspace.repository import find_repository, real_path
from craze.workspace.worktrees.record import Worktree, kept_dir
from craze.workspace.worktrees.submodules import cloned_submodules, git_of
from protocol.times import parse_time

_Skips: TypeAlias = Callable[[Path], bool]
_CACHES = ("__pycache__", ".DS_Store")
_BUILD_OUTPUT = (
    "node_modules .venv .tox .nox build dist target _build .build .gradle .next .nuxt .svelte-kit "
    ".turbo .parcel-cache coverage htmlcov .coverage .hypothesis .eslintcache "
    "*.egg-info *.tsbuildinfo *.pyc *.o *.class"
)


async def ignored_work(root: Path, since: float, *, landed: Worktree | None = None) -> str:
    """The path of an ignored file, outside any cache, that was written after `since`, or `""`.

    In a `landed` worktree, build output does not count either. Raises `GitFailed`.
    """
    ignored = await _ignored(root)
    found = _written(root, ignored, since, _output_rule(landed, ignored) if landed else _is_cache)
    first = await trio.to_thread.run_sync(lambda: [*islice(found, 1)])
    return str(first[0].relative_to(root)) if first else ""


async def keep_ignored_work(worktree: Worktree) -> str:
    """Link the ignored files that may be work into a folder that outlives the worktree.

    Returns a few words on what is kept and what is not, or `""` if there is neither.
    Raises `Failure` or `OSError`.
    """
    root = real_path(worktree.path)
    folder = kept_dir() / f"{worktree.name}-{short_id(worktree.session_id)}"
    ignored, since = await _ignored(root), set_up_at(worktree)
    is_output = _output_rule(worktree, ignored)

    def keep() -> list[str]:
        names = []
        for path in sorted(_written(root, ignored, since, is_output)):
            names.append(str(path.relative_to(root)))
            make_directories((kept := folder / names[-1]).parent)
            kept.unlink(missing_ok=True)
            os.link(path, kept, follow_symlinks=False)
        built = (each for each in ignored if _is_built(each) and not _is_cache(each))
        output = [str(each.relative_to(root)) for each in built]
        return [
            *([f"with the build output {listed(output, 3)}"] if output else []),
            *([f"ignored {listed(names, 3)} kept in {display_path(folder)}"] if names else []),
        ]

    return "; ".join(await trio.to_thread.run_sync(keep))


def _output_rule(worktree: Worktree, ignored: list[Path]) -> _Skips:
    """A test for the caches and build output, less any file that the agent edited by name."""
    root, edited, tops = real_path(worktree.path), set[Path](), set(ignored)
    with suppress(Failure):
        for step in read_checkpoint_log(worktree.session_id).steps:
            for name in step.findings.unrecorded if step.findings else ():
                file = path_on_disk(root, name)
                edited.update([file, *file.parents])

    def is_output(path: Path) -> bool:
        if _is_cache(path):
            return True
        if path in edited:
            return False
        for place in (path, *path.parents):  # A tracked folder may be called `build` too.
            if _is_built(place):
                return True
            if place in tops:
                break
        return False

    return is_output


def set_up_at(worktree: Worktree) -> float:
    """When the worktree's setup ended, or if that is not recorded, when its session was saved."""
    if worktree.set_up_at is not None:
        return worktree.set_up_at
    from craze.store.session_metadata import deleted_rows  # It brings in SQLite.

    rows = [*session_rows(worktree.session_id), *deleted_rows(worktree.session_id)]
    times = (row.created_at for row in rows if row.id == worktree.session_id and row.created_at)
    return min(map(parse_time, times), default=0)


async def _ignored(root: Path) -> list[Path]:
    listing = ("ls-files", "-z", "--others", "--exclude-standard", *IGNORED_ONLY)
    checkout = find_repository(root)
    submodules = await cloned_submodules(checkout) if checkout else []
    ignored: list[Path] = []
    for folder, git in ((root, Git(root)), *((each.root, git_of(each)) for each in submodules)):
        ignored += [folder / os.fsdecode(name) for name in await git.paths(*listing)]
    return ignored


def _written(root: Path, paths: list[Path], since: float, skips: _Skips) -> Iterator[Path]:
    """The files in `paths` that were written after `since`, and what cannot be read. It blocks.

    git may list a cache's files one by one, so the folders above each path are checked too.
    """
    pending = [
        path
        for path in paths
        if not any(_is_cache(root / above) for above in path.relative_to(root).parents[:-1])
    ]
    while pending:
        try:
            status = (path := pending.pop()).lstat()
            if skips(path):
                continue
            if stat.S_ISDIR(status.st_mode):
                pending += path.iterdir()
            # A package manager links one file into many worktrees, which moves its ctime.
            elif (status.st_mtime if status.st_nlink > 1 else status.st_ctime) > since:
                yield path
        except FileNotFoundError:
            continue
        except OSError:
            yield path


def _is_cache(path: Path) -> bool:
    return path.name in _CACHES or os.path.lexists(path / "CACHEDIR.TAG")


def _is_built(path: Path) -> bool:
    is_named = any(fnmatchcase(path.name, pattern) for pattern in _BUILD_OUTPUT.split())
    return is_named or os.path.lexists(path / "pyvenv.cfg")
