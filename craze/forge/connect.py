"""Opens a client for a forge, and checks that a profile's clone, token and rights can work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from craze.errors import Failure
from craze.forge import github
from craze.forge.address import ForgeAddress
from craze.forge.api import ForgeApi
from craze.forge.client import Forge
from craze.forge.errors import Missing
from craze.forge.gitea import Gitea
from craze.forge.profiles import Profile
from craze.store.paths import display_path
from craze.system.environment import home_directory
from craze.system.files import read_text
from craze.system.http import HttpClient
from craze.workspace.repository import Repository, find_repository
from protocol.text import MIB


@asynccontextmanager
async def open_forge(address: ForgeAddress, token: str) -> AsyncIterator[Forge]:
    """Yield the client for this kind of forge. Nothing is sent until it is called."""
    async with HttpClient() as http:
        if address.kind == "github":
            yield github.GitHub(address, ForgeApi(http, address, token, github.HEADERS), token)
        else:
            yield Gitea(address, ForgeApi(http, address, token, {}))


def checked_clone(profile: Profile) -> Repository:
    """Find the profile's clone.

    Raises `Failure` if there is none, or if git's config has the token.
    """
    shown = display_path(profile.directory)
    if (clone := find_repository(profile.directory)) is None:
        raise Failure(f"{shown} is in no git repository: connect with --dir and a clone")
    home = home_directory()
    for config in (clone.common_dir / "config", home / ".gitconfig", home / ".config/git/config"):
        with suppress(OSError):
            if profile.token in read_text(config, MIB):
                raise Failure(f"the token is in {display_path(config)}, which agents can read")
    return clone


async def verify_access(profile: Profile) -> str:
    """Return the token's login. Raises `Failure` unless that account sees the repository.

    A runner's must be able to push to it too. A person may push to a fork.
    """
    async with open_forge(profile.address, profile.token) as forge:
        try:
            login = await forge.own_login()
        except Missing:
            raise Failure(f"{profile.url} has no {profile.forge} API: see --forge") from None
        try:
            repository = await forge.repository()
        except Missing:
            raise Failure(f"{login} sees no repository {profile.address.web}") from None
    if profile.provider and not repository.permissions.push:
        raise Failure(f"{login} cannot push to {profile.repository}, and a claim is a push")
    return login


async def ci_limit_of(profile: Profile) -> str:
    """One line on the CI results that the profile's token cannot read, or "" if it reads all."""
    async with open_forge(profile.address, profile.token) as forge:
        return await forge.ci_limit((await forge.repository()).default_branch)
