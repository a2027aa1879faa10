"""Changing one file: with permission, and only if nobody else changed it meanwhile."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import trio

from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.disk import Disk
from craze.agents.native.tools.file_encoding import text_for_diff
from craze.agents.native.tools.outcome import ToolError
from craze.agents.tool_caps import DIFF_SIDE_BYTES, capped_diff
from craze.system.files import read_open_file
from craze.system.redaction import MARKER
from protocol.control.tools import Diff
from protocol.text import MIB, size

INPUT_BYTES = 5 * MIB
RESULT_BYTES = 10 * MIB
_CONTEXT_LINES = 3


def check_text(*texts: str) -> None:
    """Refuse text that is too large, or that would write a redaction marker over a key."""
    if any(size(text) > INPUT_BYTES for text in texts):
        raise ToolError("The text is larger than 5 MiB.")
    if any(MARKER in text for text in texts):
        raise ToolError(
            f"The text contains {MARKER}, which stands for a key that you were not shown. "
            "Edit around it."
        )


async def rewrite(call: RunningCall, given: str, change: Callable[[bytes | None], bytes]) -> Diff:
    """Replace a file's content with `change(content)`, which gets None if the file is missing."""
    path = call.env.resolve(given)
    call.show(locations=(str(path),))
    call.check("edit", path)
    disk = call.env.disk_to_change(path, call.caller.plan_file)

    def prepare() -> tuple[bytes | None, bytes, Diff]:
        old = _content(disk, path)
        if len(new := change(old)) > RESULT_BYTES:
            raise ToolError("The result would be larger than 10 MiB.")
        before, after = (call.env.redactor.text(text_for_diff(each)) for each in (old or b"", new))
        return old, new, _diff(path, before, after)

    async with call.env.lock(path):
        old, new, diff = await trio.to_thread.run_sync(prepare, abandon_on_cancel=True)
        call.note(diffs=(diff,))
        await call.permit("edit", path)
        await trio.to_thread.run_sync(_store, disk, path, old, new)
    return diff


def _diff(path: Path, before: str, after: str) -> Diff:
    """Build the diff. That of a large file is cut, so it is made to start at the change."""
    if max(size(before), size(after)) <= DIFF_SIDE_BYTES:
        return capped_diff(str(path), before, after)
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    start = _skippable(old, new)
    end = _skippable(old[start:][::-1], new[start:][::-1])
    old_part, new_part = ("".join(lines[start : len(lines) - end]) for lines in (old, new))
    return replace(capped_diff(str(path), old_part, new_part), truncated=True)


def _skippable(old: list[str], new: list[str]) -> int:
    """How many equal lines at the start can be left out, keeping a few for context."""
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, old, new)))
    return max(same - _CONTEXT_LINES, 0)


def _content(disk: Disk, path: Path) -> bytes | None:
    try:
        return read_open_file(disk.open(path), path, INPUT_BYTES)
    except FileNotFoundError:
        return None


def _store(disk: Disk, path: Path, old: bytes | None, new: bytes) -> None:
    if _content(disk, path) != old or Path(os.path.realpath(path)) != path:
        raise ToolError(f"{path} changed meanwhile, so nothing was written. Read it again.")
    disk.store(path, new, is_new=old is None)
