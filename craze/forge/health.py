"""Whether a profile can work: its clone, its token and its rights."""

from contextlib import suppress

from craze.errors import Failure
from craze.forge.connect import open_forge
from craze.forge.errors import Missing
from craze.forge.profiles import Profile
from craze.store.paths import display_path
from craze.system.environment import home_directory
from craze.system.files import read_text
from craze.workspace.repository import Repository, find_repository
from protocol.text import MIB


def checked_clone(profile: Profile) -> Repository:
    """Raises `Failure`."""
    shown = display_path(profile.directory)
    if (clone := find_repository(profile.directory)) is None:
        raise Failure(f"{shown} is in no git repository: connect with --dir and a clone")
    home = home_directory()
    for config in (clone.common_dir / "config", home / ".gitconfig", home / ".config/git/config"):
        with suppress(OSError):
            if profile.token in read_text(config, MIB):
                raise Failure(f"the token is in {display_path(config)}, which agents can read")
    return clone


async def verify(profile: Profile) -> str:
    """The token's login. Raises `Failure` unless it can make claims."""
    async with open_forge(profile.address, profile.token) as forge:
        try:
            login = await forge.own_login()
        except Missing:
            raise Failure(f"{profile.url} has no {profile.forge} API: see --forge") from None
        try:
            repository = await forge.repository()
        except Missing:
            raise Failure(f"{login} sees no repository {profile.address.web}") from None
    if not repository.permissions.push:
        raise Failure(f"{login} cannot push to {profile.repository}, and a claim is a push")
    return login
