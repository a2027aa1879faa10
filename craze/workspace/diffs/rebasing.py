"""Bringing the old side of a diff up to date, so that the diff leaves out what a merge brought in.

Say the files were A, then the session took in the target's changes from B0 to B1, and now they are
C. Its own change is from "A with B0 to B1 applied" to C. Where that cannot be worked out, as in a
conflict, A stays, so the diff may show too much but never too little.
"""

from collections.abc import Iterable, Mapping

from craze.workspace.checkpoints.changes import FileChange
from craze.workspace.checkpoints.store import blob_id
from craze.workspace.diffs.comparison import merge_texts, read_blobs
from craze.workspace.git import Git

_REGULAR_FILE = "100"


async def rebased(
    git: Git, states: Mapping[str, str], brought_in: Iterable[FileChange]
) -> dict[str, str]:
    """`states`, with each of the changes `brought_in` applied to its path. Raises `GitFailed`."""
    result = dict(states)
    for change in brought_in:
        if (state := states.get(change.path)) == change.old:
            result[change.path] = change.new
        elif state and state != change.new:
            result[change.path] = await _merged(git, state, change)
    return result


async def _merged(git: Git, state: str, change: FileChange) -> str:
    versions = state, change.old, change.new
    if not all(each.startswith(_REGULAR_FILE) for each in versions):
        return state
    ours, base, theirs = await read_blobs(git, map(blob_id, versions))
    if (merged := await merge_texts(git, ours, base, theirs, prefer_first=True)) is None:
        return state  # It is a binary file.
    stored = await git.run("hash-object", "-w", "--no-filters", "--stdin", stdin=merged)
    return f"{state.partition(' ')[0]} {stored.decode().strip()}"
