"""Listing the workspace's files for the `@` popup, and reading its git branch."""

import os
import time
from contextlib import suppress
from pathlib import Path

import trio

from craze.system.files import os_error_text, read_text
from craze.tui.desktop.programs import output_of
from craze.tui.state.mentions import FileIndex

_SECONDS = 3
_LISTED_PATHS, _WALKED_ENTRIES = 50_000, 20_000
_LISTERS = (
    ("rg", "--files", "--hidden", "-g", "!.git", "--no-config", "--null"),
    # A sandboxed agent may have made the repository, and git would run the monitor that it names.
    ("git", "-c", "core.fsmonitor=", "ls-files", "-co", "--exclude-standard", "-z"),
)


async def list_files(workspace: str) -> FileIndex:
    """List the files with ripgrep, else with git, else by walking the folders."""
    deadline = time.monotonic() + _SECONDS
    for argv in _LISTERS:
        # Some time is reserved for the walk, so that there is an answer even if a program hangs.
        seconds = max(deadline - time.monotonic() - 0.5, 0)
        if (output := await output_of(argv, cwd=workspace, seconds=seconds)) is not None:
            paths = os.fsdecode(output).split("\0")[:-1]
            limit = f"first {_LISTED_PATHS:,} files" if len(paths) > _LISTED_PATHS else ""
            return await trio.to_thread.run_sync(FileIndex.of, paths[:_LISTED_PATHS], limit)
    return await trio.to_thread.run_sync(_walk, workspace, deadline, abandon_on_cancel=True)


def git_branch(workspace: str) -> str:
    """Return the branch, or the short hash of a detached head.

    It reads `HEAD` directly, which is quick enough to do between two keys.
    """
    for folder in (Path(workspace), *Path(workspace).parents):
        with suppress(OSError):
            git = folder / ".git"
            if git.is_file():
                git = folder / read_text(git, 4096).removeprefix("gitdir:").strip()
            head = read_text(git / "HEAD", 4096).strip()
            return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:7]
    return ""


def _walk(workspace: str, deadline: float) -> FileIndex:
    """List files breadth first, until the deadline or the limit on entries."""
    paths: list[str] = []
    folders = [""]
    for folder in folders:
        if len(paths) + len(folders) > _WALKED_ENTRIES or time.monotonic() > deadline + 0.5:
            return FileIndex.of(paths[:_WALKED_ENTRIES], "only some files")
        try:
            with os.scandir(Path(workspace, folder)) as entries:
                for entry in entries:
                    if entry.is_file(follow_symlinks=False):
                        paths.append(folder + entry.name)
                    elif _is_worth_entering(entry):
                        folders.append(f"{folder}{entry.name}/")
        except OSError as error:
            if not folder:
                return FileIndex.of([], f"could not list files: {os_error_text(error)}")
    return FileIndex.of(paths)


def _is_worth_entering(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "node_modules")
