"""A worktree's submodules: checking them out, and finding work that only they have.

Each is cloned from the copy that the repository already has, which needs no network and includes
commits that were never pushed. An agent can rewrite `.gitmodules` and a submodule's `.git` file, so
no address is taken from the first, and git is never left to follow the second.
"""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath

from craze.errors import Failure
from craze.system.files import replace_file
from craze.system.terminal_text import row_text
from craze.workspace.diffs.patch import SUBMODULE_MODE
from craze.workspace.git import Git
from craze.workspace.repository import Repository, real_path
from protocol.frozen import frozen

_GIVEN = "refs/craze/given"
"""Refs below this one mark the commits that craze checked out, which the copy has too."""
_ENTRY = ("--literal-pathspecs", "ls-tree", "--full-tree", "HEAD", "--")
_PATHS = ("config", "-z", "--blob", "HEAD:.gitmodules", "--get-regexp", r"^submodule\..*\.path$")


@frozen
class Submodule:
    name: str
    path: str
    commit: str
    """The commit that the HEAD of the outer checkout asks for."""
    checkout: Repository

    @property
    def is_cloned(self) -> bool:
        return (self.checkout.git_dir / "HEAD").is_file()


async def check_out_submodules(checkout: Repository, sources: Sequence[Repository]) -> None:
    """Bring each submodule to the commit that HEAD asks for. Raises `Failure` or `OSError`.

    One that none of the `sources` has cloned stays empty, as it is there.
    """
    for submodule in await submodules_of(checkout):
        if copies := [copy for source in sources if (copy := _copy_in(source, submodule))]:
            if not submodule.is_cloned:
                await _clone(copies[0], submodule.checkout)
            await _check_out(submodule, copies)
            await check_out_submodules(submodule.checkout, copies)


async def submodules_of(checkout: Repository) -> list[Submodule]:
    """The submodules of the checkout's HEAD, without those whose name or path leads elsewhere."""
    git, found = git_of(checkout), []
    for setting in (await git.line_or_empty(*_PATHS)).split("\0")[:-1]:
        key, _, path = setting.partition("\n")
        name = key.removeprefix("submodule.").removesuffix(".path")
        root, git_dir = checkout.root / path, checkout.git_dir / "modules" / name
        if not (_stays_inside(path, root) and _stays_inside(name, git_dir)):
            continue
        entry = (await git.line(*_ENTRY, path)).split()
        if entry[:1] == [SUBMODULE_MODE]:
            found.append(Submodule(name, path, entry[2], Repository(root, git_dir, git_dir)))
    return found


async def cloned_submodules(checkout: Repository) -> list[Repository]:
    """The checkout of each submodule that is cloned, at any depth."""
    found = []
    for submodule in await submodules_of(checkout):
        if submodule.is_cloned:
            found += [submodule.checkout, *await cloned_submodules(submodule.checkout)]
    return found


async def has_own_work(submodule: Repository) -> bool:
    """Whether a submodule has changes or commits that would go with it. Raises `GitFailed`."""
    git = await git_of(submodule).with_filters_elsewhere()
    elsewhere = ("--remotes", "--tags", f"--glob={_GIVEN}/*")
    if await git.run("rev-list", "-1", "--all", "--not", *elsewhere):
        return True
    return bool(await git.run("status", "--porcelain", "-unormal", "--ignore-submodules=dirty"))


async def relink_submodules(checkout: Repository) -> None:
    """Point each submodule at its git directory again, after the repository has moved."""
    for submodule in await cloned_submodules(checkout):
        pointer = os.fsencode(f"gitdir: {submodule.git_dir}\n")
        replace_file(submodule.root / ".git", pointer, mode=0o644)


def git_of(checkout: Repository) -> Git:
    """A `Git` that does not read the checkout's `.git` file."""
    variables = {"GIT_DIR": str(checkout.git_dir), "GIT_WORK_TREE": str(checkout.root)}
    return Git(checkout.git_dir, variables)


def _stays_inside(name: str, joined: Path) -> bool:
    parts = PurePath(name).parts
    return bool(parts) and not {"/", "..", ".git"} & set(parts) and real_path(joined) == joined


def _copy_in(source: Repository, submodule: Submodule) -> Repository | None:
    root = source.root / submodule.path
    places = [source.git_dir / "modules" / submodule.name]
    if source.git_dir == source.common_dir:  # The user may have cloned it there by hand.
        places.append(root / ".git")
    git_dir = next((each for each in places if (each / "HEAD").is_file()), None)
    return Repository(root, git_dir, git_dir) if git_dir else None


async def _clone(copy: Repository, clone: Repository) -> None:
    clone.git_dir.parent.mkdir(parents=True, exist_ok=True)
    placing = ("--no-checkout", f"--separate-git-dir={clone.git_dir}", "--origin=origin")
    await Git(copy.git_dir).run("clone", "--quiet", *placing, str(copy.git_dir), str(clone.root))
    if origin := await git_of(copy).line_or_empty("config", "remote.origin.url"):
        await git_of(clone).run("remote", "set-url", "--", "origin", origin)


async def _check_out(submodule: Submodule, copies: Sequence[Repository]) -> None:
    git, commit = await git_of(submodule.checkout).with_filters_elsewhere(), submodule.commit
    given = f"{_GIVEN}/{commit}"
    for copy in copies:
        await git.attempt("fetch", "--quiet", "--no-tags", str(copy.git_dir), f"{commit}:{given}")
        if await git.commit_of(given):
            break
    if not await git.commit_of(commit):
        raise Failure(
            f"the submodule {row_text(submodule.path)} lacks the commit {commit[:10]}; "
            "run `git submodule update` in your own checkout"
        )
    await git.run("checkout", "--quiet", "--detach", commit)
