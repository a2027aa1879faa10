"""Bringing the old side of a diff up to date, so that the diff leaves out what a merge brought in.

Say the files were A, then the session took in the target's changes from B0 to B1, and now they are
C. Its own change is from "A with B0 to B1 applied" to C. Where that cannot be worked out, as in a
conflict, A stays, so the diff may show too much but never too little.
"""

from collections.abc import Iterable, Mapping

from craze.workspace.checkpoints.changes import FileChange
from craze.workspace.checkpoints.store import blob_id
from craze.workspace.diffs.comparison import read_blobs, scratch_folder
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
    versions = {"ours": state, "base": change.old, "theirs": change.new}
    if not all(each.startswith(_REGULAR_FILE) for each in versions.values()):
        return state
    contents = await read_blobs(git, map(blob_id, versions.values()))
    async with scratch_folder() as folder:
        paths = [folder / name for name in versions]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        status, merged, _ = await git.attempt("merge-file", "-p", "--ours", *map(str, paths))
    if status:  # It is a binary file.
        return state
    stored = await git.run("hash-object", "-w", "--no-filters", "--stdin", stdin=merged)
    return f"{state.partition(' ')[0]} {stored.decode().strip()}"
