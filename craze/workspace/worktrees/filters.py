"""Making the user's git filters, such as git-crypt's, work in a worktree."""

import os
import re
from collections.abc import Collection, Iterable

from craze.workspace.git import FILTER_COMMAND, Git, GitSetting
from craze.workspace.repository import Repository
from craze.workspace.worktrees.record import Worktree, main_checkout


async def with_users_filters(worktree: Worktree, checkout: Repository) -> Git:
    """A `Git` for a worktree of craze's, which runs the user's filters and no agent's."""
    git = Git(
        checkout.root, {"GIT_DIR": str(checkout.git_dir), "GIT_WORK_TREE": str(checkout.root)}
    )
    return filtering_outside(git, worktree, await git.settings(FILTER_COMMAND))


def filtering_outside(git: Git, worktree: Worktree, filters: Iterable[GitSetting]) -> Git:
    """`git`, with these filter commands run in the user's checkout and not in the worktree.

    A command may name a script of the project, and an agent can edit the worktree's copy of that.
    A filter that the worktree's own config defines is switched off.
    """
    leaving = (
        'cd "$CRAZE_CHECKOUT" || exit; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE '
        "GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_CONFIG_COUNT; "
    )
    commands = {
        each.key: leaving + each.value if each.value and each.scope != "worktree" else ""
        for each in filters
    }
    return git.with_variables(CRAZE_CHECKOUT=str(main_checkout(worktree))).with_settings(commands)


async def link_filter_files(checkout: Repository) -> None:
    """Link each filter's own folder in the git directory into the worktree's git directory.

    git-crypt keeps its keys in `.git/git-crypt`, and looks for them in the worktree's git directory
    when the agent runs git. A folder is a filter's if the filter's name starts with its name.
    Git LFS finds its own folder, and needs one that a sandbox can write.
    """
    filters = await Git(checkout.common_dir).settings(FILTER_COMMAND)
    _link_folders(checkout, [each.key for each in filters])


def _link_folders(checkout: Repository, keys: Collection[str]) -> None:
    for folder in checkout.common_dir.iterdir():
        is_named = any(re.match(rf"filter\.{re.escape(folder.name)}[.-]", key) for key in keys)
        if (
            is_named
            and folder.name != "lfs"
            and not os.path.lexists(link := checkout.git_dir / folder.name)
        ):
            link.symlink_to(os.path.relpath(folder, checkout.git_dir))
