"""Making the user's git filters, such as git-crypt's, work in a worktree."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from craze.workspace.git import Git
from craze.workspace.repository import Repository

FILTER_COMMAND = re.compile(r"filter\.(.*)\.(clean|smudge|process)")
_SETTINGS = ("config", "-z", "--show-scope", "--get-regexp", r"^filter\.")


def in_users_checkout(command: str, scope: str) -> str:
    """A filter's command, changed to run in `$CRAZE_CHECKOUT` and not in the worktree.

    The command may name a script of the project, and an agent can edit the worktree's copy of that.
    A filter that the worktree's own config defines is switched off.
    """
    if not command or scope == "worktree":
        return ""
    return (
        'cd "$CRAZE_CHECKOUT" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE '
        f"GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_CONFIG_COUNT; {command}"
    )


def users_checkout(common_dir: Path) -> Path:
    return common_dir.parent if common_dir.name == ".git" else common_dir


async def with_users_filters(checkout: Repository) -> Git:
    """A `Git` for a worktree of craze's, which runs the user's filters and no agent's."""
    variables = {
        "GIT_DIR": str(checkout.git_dir),
        "GIT_WORK_TREE": str(checkout.root),
        "CRAZE_CHECKOUT": str(users_checkout(checkout.common_dir)),
    }
    git = Git(checkout.root, variables)
    filters = await _filter_settings(git)
    return git.with_settings({key: in_users_checkout(*setting) for key, setting in filters.items()})


async def link_filter_files(checkout: Repository) -> None:
    """Link each filter's own folder in the git directory into the worktree's git directory.

    git-crypt keeps its keys in `.git/git-crypt`, and looks for them in the worktree's git directory
    when the agent runs git. A folder is a filter's if the filter's name starts with its name.
    Git LFS finds its own folder, and needs one that a sandbox can write.
    """
    _link_folders(checkout, await _filter_settings(Git(checkout.common_dir)))


def _link_folders(checkout: Repository, keys: Collection[str]) -> None:
    for folder in checkout.common_dir.iterdir():
        is_named = any(re.match(rf"filter\.{re.escape(folder.name)}[.-]", key) for key in keys)
        if (
            is_named
            and folder.name != "lfs"
            and not os.path.lexists(link := checkout.git_dir / folder.name)
        ):
            link.symlink_to(os.path.relpath(folder, checkout.git_dir))


async def _filter_settings(git: Git) -> dict[str, tuple[str, str]]:
    """The command and the scope of each filter setting, by its key."""
    _, printed, _ = await git.attempt(*_SETTINGS)
    fields = os.fsdecode(printed).split("\0")
    return {
        key: (command, scope)
        for scope, setting in zip(fields[::2], fields[1::2], strict=False)
        for key, _, command in [setting.partition("\n")]
        if FILTER_COMMAND.fullmatch(key)
    }
