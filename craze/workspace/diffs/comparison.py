"""Comparing two git trees: as a typed diff, as an exact patch, or as a count of lines.

The number of git processes does not grow with the number of files.
"""

import re
import tempfile
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import os_error_text
from craze.workspace.checkpoints.changes import FileChange, path_bytes, path_text
from craze.workspace.diffs.patch import FileDiff, FileStatus, parse_file
from craze.workspace.git import NO_FETCH, Git, GitFailed
from protocol.frozen import frozen
from protocol.text import MIB

FILE_PATCH_BYTES = MIB
"""A typed diff has no hunks for a file whose patch is longer."""
PATCH_BYTES = 8 * MIB
"""Nor for the files that would bring all its hunks past this."""
_READ_BYTES = 128 * MIB
_DIFF = ("-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames")
_STATUSES: dict[str, FileStatus] = {"A": "added", "D": "deleted", "R": "renamed"}
_RAW = re.compile(rb":(\d+) (\d+) (\w+) (\w+) (?:(R)\d*\0([^\0]*)|(\w))\0([^\0]*)\0")
_NUMSTAT = re.compile(rb"(\d+|-)\t(\d+|-)\t(?:\0[^\0]*\0)?[^\0]*\0")


@frozen
class WorkSize:
    files: int
    added: int
    removed: int


@frozen
class Comparison:
    """Two trees, or commits, that `git` can read. It runs no program of the repository's."""

    git: Git
    old: str
    new: str

    async def size(self) -> WorkSize:
        """Count the changed files and lines. Raises `GitFailed`, as the other methods do."""
        counts = _NUMSTAT.findall(await self.git.run(*self._diff("-z", "--numstat")))
        added, removed = (sum(_count(each[at]) for each in counts) for at in (0, 1))
        return WorkSize(len(counts), added, removed)

    async def files(self) -> tuple[FileDiff, ...]:
        """Every changed file, with its counts, and with its hunks unless they are too long."""

        async def keep(piece: bytes) -> None:
            printed.extend(piece)

        printed = bytearray()
        await self.git.stream(self._diff("-z", "--raw", "--numstat", "--patch"), keep, _READ_BYTES)
        files, patch = _read_listing(bytes(printed))
        sections = patch.split(b"\ndiff --git ")
        sections[0] = sections[0].removeprefix(b"diff --git ")
        return tuple(_with_hunks(files, sections[:-1] if len(printed) >= _READ_BYTES else sections))

    async def write(
        self, write: Callable[[bytes], Awaitable[object]], *style: str, limit: int | None = None
    ) -> bool:
        """Pass git's own output to `write` in pieces, and return whether there was any.

        `style` is its flags, such as `--patch`.
        """

        has_written = False

        async def pass_on(piece: bytes) -> None:
            nonlocal has_written
            has_written = True
            await write(piece)

        await self.git.stream(self._diff(*style), pass_on, limit)
        return has_written

    async def changes(self) -> list[FileChange]:
        """Each changed path with its two states. A rename is a deletion and an addition."""
        return raw_changes(await self.git.run("diff-tree", "-r", "-z", "--raw", self.old, self.new))

    def _diff(self, *style: str) -> tuple[str, ...]:
        return (*_DIFF, *style, self.old, self.new)


def raw_changes(printed: bytes) -> list[FileChange]:
    """Read what git prints for `--raw -z`, with whole ids and no renames."""
    return [
        FileChange(path_text(path), _state(old_mode, old_id), _state(new_mode, new_id))
        for old_mode, new_mode, old_id, new_id, *_, path in _RAW.findall(printed)
    ]


def _read_listing(printed: bytes) -> tuple[list[FileDiff], bytes]:
    """Read the `--raw` records and then the `--numstat` ones, and return the patch after them."""
    records, at, files = [], 0, []
    while record := _RAW.match(printed, at):
        records.append(record.groups(b""))
        at = record.end()
    for old_mode, new_mode, old_id, new_id, renamed, old_path, kind, path in records:
        if (counts := _NUMSTAT.match(printed, at)) is None:
            raise Failure("the diff has too many files to list")
        at = counts.end()
        old, new = _state(old_mode, old_id).partition(" "), _state(new_mode, new_id).partition(" ")
        file = FileDiff(
            path=path_text(path),
            old_path=path_text(old_path or path),
            status=_STATUSES.get((renamed or kind).decode(), "modified"),
            is_binary=counts[1] == b"-",
            added=_count(counts[1]),
            removed=_count(counts[2]),
            old_mode=old[0],
            new_mode=new[0],
            old_blob=old[2],
            new_blob=new[2],
            hunks=(),
        )
        files.append(file)
    return files, printed[at + 1 :]


def _with_hunks(files: Sequence[FileDiff], sections: Sequence[bytes]) -> Iterator[FileDiff]:
    """Give each file the hunks of its sections of the patch, while there is room for them."""
    room, remaining = PATCH_BYTES, iter(sections)
    for file in files:
        # git prints a file that became a link, or the reverse, as a deletion and an addition.
        kinds = {mode[:2] for mode in (file.old_mode, file.new_mode) if mode}
        own = [next(remaining, b"") for _ in kinds]
        if (length := sum(map(len, own))) > FILE_PATCH_BYTES:
            yield replace(file, omitted="too large to show")
        elif length > room or not all(own):
            yield replace(file, omitted="not shown, since the whole diff is too large")
        else:
            room -= length
            parts = (parse_file(section.decode("utf-8", "replace")) for section in own)
            yield replace(file, hunks=tuple(hunk for part in parts for hunk in part.hunks))


def _count(printed: bytes) -> int:
    return 0 if printed == b"-" else int(printed)


def _state(mode: bytes, object_id: bytes) -> str:
    return f"{mode.decode()} {object_id.decode()}" if int(mode) else ""


def borrowing(git: Git, git_dir: str) -> Git:
    """`git`, able to read the objects of another repository as well."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", f"{git_dir}/objects")
    return git.with_variables(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{escaped}"', **NO_FETCH)


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """A private folder for the length of the block. An `OSError` in it becomes a `Failure`."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="craze-")
        try:
            yield Path(folder.name)
        finally:
            with trio.CancelScope(shield=True):  # Hundreds of objects would stall the event loop.
                await trio.to_thread.run_sync(folder.cleanup)
    except BrokenPipeError:  # The output's reader has quit, which is no failure of ours.
        raise
    except OSError as error:
        raise Failure(f"cannot compare the files: {os_error_text(error)}") from None


async def write_tree(git: Git, states: Mapping[str, str], *, start: str = "") -> str:
    """Write the tree `start`, or an empty one, with these paths in these states; return its id."""
    no_file = "0 " + "0" * len(start)
    entries = (
        b"%s\t%s\0" % ((state or no_file).encode(), path_bytes(path))
        for path, state in states.items()
        if state or start
    )
    async with scratch_folder() as folder:
        git = git.with_variables(GIT_INDEX_FILE=str(folder / "index"))
        if start:
            await git.run("read-tree", start)
        await git.run("update-index", "-z", "--index-info", stdin=b"".join(entries))
        return await git.line("write-tree")


async def read_blobs(git: Git, blob_ids: Iterable[str]) -> list[bytes]:
    """Read these blobs, in order. Raises `GitFailed` if one is missing."""
    asked = "".join(f"{each}\n" for each in blob_ids).encode()
    printed, at, blobs = await git.run("cat-file", "--batch", stdin=asked) if asked else b"", 0, []
    while at < len(printed):
        start = printed.index(b"\n", at) + 1
        if not (size := printed[at:start].split()[-1]).isdigit():
            raise GitFailed(f"a stored file is missing from {git.directory}")
        blobs.append(printed[start : start + int(size)])
        at = start + int(size) + 1
    return blobs


async def merge_texts(
    git: Git, first: bytes, base: bytes, second: bytes, *, prefer_first: bool = False
) -> bytes | None:
    """Merge two versions of `base`. None if they conflict or are binary. Raises `Failure`.

    With `prefer_first`, lines that conflict are taken from `first`.
    """
    async with scratch_folder() as folder:
        files = {folder / "first": first, folder / "base": base, folder / "second": second}
        for file, content in files.items():
            await trio.Path(file).write_bytes(content)
        flags = ["--ours"] if prefer_first else []
        status, merged, _ = await git.attempt(
            "merge-file", "--quiet", "--stdout", *flags, *map(str, files)
        )
    if status < 0:
        raise Failure("git was killed")
    return None if status else merged
