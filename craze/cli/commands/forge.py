"""`craze forge`: save a connection to a repository's forge, for the user's own pull requests."""

import os
from typing import Annotated

from cyclopts import App, Parameter

from craze.cli.flags.checks import workspace_path
from craze.cli.secret_input import hidden_input
from craze.cli.signals import fail_on_signal
from craze.errors import Failure, UsageError
from craze.fleet.pulls import nudge_ci_watches
from craze.fleet.sessions import repository_root
from craze.forge import profiles
from craze.forge.address import GITHUB, ForgeAddress, checked_address
from craze.forge.clone_remotes import read_remotes
from craze.forge.connect import checked_clone, ci_limit_of, verify_access
from craze.store.callers import require_no_limit
from craze.system.environment import FORGE_TOKEN_VARIABLE
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from craze.workspace.repository import branch_at, find_repository

forge = App(name="forge", version_flags=())


@forge.command
async def connect(
    *,
    forge: Annotated[
        str, Parameter(help="github, gitea or forgejo (default: by the URL).", metavar="KIND")
    ] = "",
    url: Annotated[
        str, Parameter(help="The forge's address (default: the remote's).", metavar="URL")
    ] = "",
    repo: Annotated[
        str, Parameter(help="The repository (default: the remote's).", metavar="OWNER/NAME")
    ] = "",
) -> None:
    """Check and save a token for this clone. It is typed, piped in, or in CRAZE_FORGE_TOKEN."""
    require_no_limit("connect a forge")  # It decides where the user's `craze pr` pushes.
    clone = str(repository_root(workspace_path(None, "--dir")))
    token = os.environ.pop(FORGE_TOKEN_VARIABLE, "").strip()
    address = await _address(clone, forge, url, repo)
    profile = profiles.checked_profile(
        profiles.Profile(
            forge=address.kind,
            url=address.url,
            repository=address.repository,
            token=token or await typed_token(address.url) or _no_token(),
            directory=clone,
        )
    )
    checked_clone(profile)
    login = await verify_access(profile)
    profiles.save_profile(profiles.own_profile_name(address), profile)
    await nudge_ci_watches()
    print(row_text(f"connected to {address.web} as {login}", 1000))
    if limit := await ci_limit_of(profile):
        print(limit)


async def _address(clone: str, kind: str, url: str, repository: str) -> ForgeAddress:
    """The flags' address, with the clone's remote for what they leave out."""
    if (checkout := find_repository(clone)) is None:
        raise Failure("this is no git repository: run it in a clone")
    if remote := (await read_remotes(Git(checkout.common_dir))).of_branch(branch_at(clone)):
        url, repository = url or remote.server, repository or remote.repository
    if not (repository and (url or kind == "github")):
        raise UsageError("this clone has no remote on a forge: give --url and --repo")
    by_url = "github" if url.rstrip("/") == GITHUB else "gitea"
    return checked_address(kind or by_url, url, repository)


def _no_token() -> str:
    raise UsageError(f"no token: type one, pipe it in, or set {FORGE_TOKEN_VARIABLE}")


async def typed_token(url: str) -> str:
    with hidden_input() as typed:
        async with fail_on_signal():
            typed.ask(f"Token for {url}: ")
            return await typed.line() or ""
