"""Finds the forge of a clone, and a token for it: a saved profile's, or else `gh`'s."""

import os
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

import trio

from craze.errors import Failure
from craze.forge.address import GITHUB, ForgeAddress, checked_address
from craze.forge.clone_remotes import CloneRemote, read_remotes
from craze.forge.git_remote import GitRemote
from craze.forge.profiles import Profile, checked_profile, profile_for, saved_profiles
from craze.store.ci_records import PullSource
from craze.system.environment import agent_environment
from craze.workspace.git import Git
from craze.workspace.repository import Repository
from protocol.frozen import frozen

_GH_SECONDS = 20
_GH_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@frozen
class PullRoute:
    """Where a branch is pushed, and where its pull request is opened."""

    profile: Profile
    base: GitRemote
    head: GitRemote
    """The same repository as `base`, unless the user pushes to a fork."""

    @property
    def fork(self) -> str:
        """The fork's `OWNER/NAME`, or nothing."""
        return "" if self.head.address == self.base.address else self.head.address.repository


async def find_route(checkout: Repository, branch: str, target: str) -> PullRoute:
    """Raises `Failure`, with what to do, if the clone has no forge or there is no token for it."""
    git = Git(checkout.common_dir)
    remotes = await read_remotes(git)
    followed = remotes.of_branch(target)
    saved = (each for each in saved_profiles() if followed and followed.names(each.address))
    profile = next(saved, None) or profile_for(checkout) or await _gh_profile_for(followed)
    address = profile.address
    named = (each for each in (followed, *remotes.all) if each and each.names(address))
    base = GitRemote(git, address, profile.token, next((each.name for each in named), ""))
    pushed = remotes.to_push(branch)
    if not (pushed and pushed.is_on(address)):
        return PullRoute(profile, base, base)
    if not pushed.names(address):
        address = checked_address(address.kind, address.url, pushed.repository)
    head = GitRemote(git, address, profile.token, pushed.name)
    return PullRoute(profile, base, base if head == base else head)


async def profile_of(source: PullSource) -> Profile | None:
    """The saved profile of a pull request's repository, or else one with `gh`'s token."""
    with suppress(Failure):
        address = checked_address(source.forge, source.url, source.repository)
        saved = (each for each in saved_profiles() if each.address == address)
        return next(saved, None) or await _gh_profile(address)
    return None


async def _gh_profile_for(remote: CloneRemote | None) -> Profile:
    if remote is None:
        raise Failure("its repository has no remote on a forge: run `craze forge connect` in it")
    with suppress(Failure):
        address = checked_address("github", remote.server, remote.repository)
        if profile := await _gh_profile(address):
            return profile
    login = "`gh auth login`, or " if remote.server == GITHUB else ""
    raise Failure(f"no token for {remote.host}: run {login}`craze forge connect` in the clone")


async def _gh_profile(address: ForgeAddress) -> Profile | None:
    """A profile that is never saved. Raises `Failure` if `gh` prints what is no token."""
    if address.kind != "github" or not (token := await _gh_token(urlsplit(address.url).netloc)):
        return None
    return checked_profile(
        Profile(forge="github", url=address.url, repository=address.repository, token=token)
    )


async def _gh_token(host: str) -> str:
    environ = agent_environment()
    # gh gives out an enterprise token from its environment for any host at all.
    if host not in ("github.com", environ.get("GH_HOST", "").lower()):
        environ = {name: value for name, value in environ.items() if name not in _GH_TOKENS}
    with suppress(OSError, subprocess.CalledProcessError), trio.move_on_after(_GH_SECONDS):
        done = await trio.run_process(
            ["gh", "auth", "token", "--hostname", host],
            capture_stdout=True,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=environ,
        )
        return os.fsdecode(done.stdout).strip()
    return ""
