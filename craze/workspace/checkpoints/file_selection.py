"""Choosing the files of a checkout that belong in a snapshot, by git's own ignore rules."""

import os
import stat
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import trio

from actors import open_tasks
from actors.reply import Reply
from craze.errors import Failure
from craze.store.paths import craze_dir
from craze.workspace.checkpoints.file_attributes import is_unusual
from craze.workspace.git import IGNORED_ONLY, NO_FETCH, Git, GitFailed, split_paths
from craze.workspace.repository import find_repository, real_path
from protocol.text import MIB

FILE_BYTES = 16 * MIB
FILES = 200_000
_LIST = ("ls-files", "-z", "--others", "--exclude-standard")

T = TypeVar("T")


@dataclass
class FileListing:
    wanted: set[bytes]
    ignored: list[bytes]
    """The ignored paths. A folder, which ends in `/`, stands for all that is in it."""


@dataclass
class ClassifiedFiles:
    """Listed paths, sorted by whether a snapshot can hold them."""

    files: list[bytes] = field(default_factory=list)
    unusual: dict[bytes, os.stat_result] = field(default_factory=dict)
    """Those of `files` whose permissions, owner or hard links must be recorded separately."""
    skipped: list[bytes] = field(default_factory=list)
    """Paths that are too large, unreadable, or neither a file nor a link."""
    absent: list[bytes] = field(default_factory=list)


def users_git(root: Path) -> Git:
    """A `Git` for the user's own repository at `root`.

    If the checkout has lost its `.git`, git must not use a repository further up instead.
    """
    return Git(root, {**NO_FETCH, "GIT_CEILING_DIRECTORIES": str(root.parent)})


def listing_jobs(
    root: Path, *, with_ignored: bool, fallback_git: Git | None = None
) -> list[Callable[[], Awaitable[bytes]]]:
    """A job that lists the checkout's files, and `with_ignored` one that lists the ignored ones.

    The caller runs them with `gather`. `fallback_git` is used if the repository is gone or damaged.
    """

    async def walk(*options: str) -> bytes:
        try:
            return await users_git(root).run(*_LIST, *options)
        except GitFailed:
            if fallback_git is None:
                raise
        found = find_repository(root)
        rules = found.common_dir / "info/exclude" if found and found.root == root else None
        more = [f"--exclude-from={rules}"] if rules and rules.is_file() else []
        return await fallback_git.run(*_LIST, *more, *options)

    ignored = [partial(walk, *IGNORED_ONLY)] if with_ignored else []
    return [partial(walk, "--cached"), *ignored]


async def listing_of(
    root: Path, listed: Iterable[bytes], ignored: Sequence[bytes], known: Collection[bytes] = ()
) -> FileListing:
    """Combine what `listing_jobs` found with the files of nested repositories.

    `known` are paths that are known to be files, so they need no check for a nested repository.
    """
    listing = FileListing(set(listed), split_paths(b"".join(ignored)))
    if len(listing.wanted) > FILES:
        raise Failure(f"{root} has more than {FILES:,} files that are not ignored")
    _leave_out_craze(root, listing)
    for path in await trio.to_thread.run_sync(_nested, root, listing.wanted.difference(known)):
        prefix = path.rstrip(b"/") + b"/"
        folder = root / os.fsdecode(path)
        listing.wanted.remove(path)
        try:
            names, *ignored_there = await gather(*listing_jobs(folder, with_ignored=bool(ignored)))
        except GitFailed:
            listing.ignored.append(prefix)  # git cannot list it, so it is not recorded.
            continue
        inner = await listing_of(folder, split_paths(names), ignored_there)
        listing.wanted.update(prefix + each for each in inner.wanted)
        listing.ignored += [prefix + each for each in inner.ignored]
    return listing


def classify(root: Path, paths: Iterable[bytes]) -> ClassifiedFiles:
    classified, top = ClassifiedFiles(), os.fsencode(root)
    is_direct = cache(lambda folder: os.path.realpath(folder) == folder)
    for path in paths:
        whole = os.path.join(top, path)  # noqa: PTH118 - names need not be text
        try:
            status = os.lstat(whole)
        except (FileNotFoundError, NotADirectoryError):
            classified.absent.append(path)
        except OSError:
            classified.skipped.append(path)
        else:
            if stat.S_ISDIR(status.st_mode) or not is_direct(os.path.dirname(whole)):  # noqa: PTH120
                classified.absent.append(path)
            elif _can_record(whole, status):
                classified.files.append(path)
                if is_unusual(status):
                    classified.unusual[path] = status
            else:
                classified.skipped.append(path)
    return classified


async def gather(*jobs: Callable[[], Awaitable[T]]) -> list[T]:
    """Run the jobs at once, and return their results in order.

    The first `Failure` in that order is raised by itself, not in an exception group.
    """

    async def run(job: Callable[[], Awaitable[T]], reply: Reply[T]) -> None:
        try:
            reply.send(await job())
        except Failure as failure:
            reply.refuse(failure)

    replies = [Reply[T]() for _ in jobs]
    async with open_tasks() as tasks:
        for job, reply in zip(jobs, replies, strict=True):
            tasks.start_soon(run, job, reply)
        return [await reply.wait() for reply in replies]


def _can_record(path: bytes, status: os.stat_result) -> bool:
    is_small_file = stat.S_ISREG(status.st_mode) and status.st_size <= FILE_BYTES
    return stat.S_ISLNK(status.st_mode) or (is_small_file and os.access(path, os.R_OK))


def _nested(root: Path, paths: Iterable[bytes]) -> list[bytes]:
    """Those of `paths` that are nested repositories."""
    top = os.fsencode(root) + b"/"
    found = (path for path in paths if os.path.lexists(top + path + b"/.git"))
    return [path for path in found if not os.path.islink(top + path.rstrip(b"/"))]  # noqa: PTH114


def _leave_out_craze(root: Path, listing: FileListing) -> None:
    """Treat a craze directory inside the checkout as ignored.

    It holds keys, and the checkpoints.
    """
    if (own := real_path(craze_dir())).is_relative_to(root):
        prefix = os.fsencode(own.relative_to(root)) + b"/"
        listing.wanted = {path for path in listing.wanted if not path.startswith(prefix)}
        listing.ignored.append(prefix)
