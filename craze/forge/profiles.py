"""Profiles: which repository to work on, its token, and how the runner treats its assignments.

`craze runner connect` saves a profile, and the environment can override it. `craze forge connect`
saves one with no provider, for the user's own pull requests.
"""

import hashlib
import logging
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from craze.errors import Failure, UsageError
from craze.forge.address import ForgeAddress, checked_address
from craze.store.paths import craze_dir, runners_dir
from craze.store.private_records import read_private, write_private
from craze.system.directories import make_directories, private_directory
from craze.system.environment import FORGE_TOKEN_VARIABLE
from craze.system.files import read_text
from craze.workspace.repository import Repository, find_repository
from protocol.codec import leftovers, member
from protocol.frozen import frozen
from protocol.text import MIB

VERSION = 1
DEFAULT_NAME = "default"
MIN_POLL_SECONDS = 0.1
OVERRIDES = {
    "forge": "CRAZE_FORGE",
    "url": "CRAZE_FORGE_URL",
    "repository": "CRAZE_FORGE_REPO",
    "token": FORGE_TOKEN_VARIABLE,
    "provider": "CRAZE_RUNNER_PROVIDER",
    "permissions": "CRAZE_RUNNER_PERMISSIONS",
    "directory": "CRAZE_RUNNER_DIR",
    "label": "CRAZE_RUNNER_LABEL",
    "check": "CRAZE_RUNNER_CHECK",
}
"""The environment variable that overrides each field of a profile."""
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_TOKEN = re.compile(r"[!-~]{8,1024}")

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class Profile:
    version: int = member(VERSION, always=True)
    forge: str = ""
    url: str = ""
    repository: str = ""
    token: str = field(default="", repr=False)
    provider: str = ""
    model: str = ""
    permissions: str = member("full", always=True)
    directory: str = ""
    """A clone of the repository, to which the worktrees belong."""
    label: str = member("craze", always=True)
    check: str = ""
    trusted: tuple[str, ...] = ()
    """The logins whose text may reach an agent. If empty, the repository's members."""
    push: bool = member(True, always=True)
    sandbox: bool = member(True, always=True)
    ci_interval: float = 30
    """The seconds between two polls while checks are running."""
    integrations: tuple[str, ...] = ()
    """The names of the `[integrations.NAME]` tables that its agents may search."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def address(self) -> ForgeAddress:
        return checked_address(self.forge, self.url, self.repository)

    @property
    def level(self) -> Literal["read-only", "standard", "full"]:
        """`permissions`, checked. Raises `UsageError`."""
        match self.permissions:
            case "read-only" | "standard" | "full" as level:
                return level
        raise UsageError("the permissions must be read-only, standard or full")

    @property
    def may_push(self) -> bool:
        return self.push and self.level != "read-only"


def profile_dir(name: str) -> Path:
    """The private folder of a profile and its runner's records. It is created if missing."""
    make_directories(craze_dir())
    return private_directory(
        private_directory(runners_dir(), own_group_ok=True) / _checked_name(name), own_group_ok=True
    )


def own_profile_name(address: ForgeAddress) -> str:
    """The name under which `craze forge connect` saves this repository's profile."""
    digest = hashlib.sha256(address.web.lower().encode()).hexdigest()[:8]
    return f"pr-{address.repository.partition('/')[2][:40].lower()}-{digest}"


def profile_names() -> list[str]:
    return sorted(path.parent.name for path in runners_dir().glob("*/profile.json"))


def saved_profile(name: str) -> Profile | None:
    if not os.path.lexists(runners_dir() / _checked_name(name) / "profile.json"):
        return None
    return read_private(Profile, profile_dir(name) / "profile.json", VERSION)


def save_profile(name: str, profile: Profile) -> None:
    write_private(profile_dir(name) / "profile.json", profile)


def load_profile(name: str, environ: Mapping[str, str] = os.environ) -> Profile:
    """Read the saved profile and apply the overrides. Raises `Failure` if it is incomplete."""
    profile = with_changes(saved_profile(name) or Profile(), overrides(environ))
    if not profile.forge:
        flag = "" if name == DEFAULT_NAME else f" --name {name}"
        raise Failure(f"no forge is connected: run craze runner connect{flag}")
    return checked_profile(profile)


def overrides(environ: Mapping[str, str]) -> dict[str, object]:
    given = {key: environ.get(variable, "").strip() for key, variable in OVERRIDES.items()}
    return {key: value for key, value in given.items() if value}


def with_changes(profile: Profile, changes: Mapping[str, object]) -> Profile:
    """Apply `changes`. A new URL drops the old token, which must not go to another server."""
    new = replace(profile, **changes)  # type: ignore[arg-type]
    has_new_server = new.url.rstrip("/") != profile.url
    return replace(new, token="") if has_new_server and "token" not in changes else new


def checked_profile(profile: Profile) -> Profile:
    """Check every field, and normalize the address. Raises `UsageError`."""
    address = profile.address
    if not profile.token:
        ways = f"give craze runner connect one, or set {FORGE_TOKEN_VARIABLE}"
        raise UsageError(f"no token for {address.url}: {ways}")
    if not _TOKEN.fullmatch(profile.token):
        raise UsageError("a token is 8 to 1,024 ASCII characters, with no space")
    if not profile.ci_interval >= MIN_POLL_SECONDS:
        raise UsageError("the CI interval must be at least 100ms")
    if not profile.label.strip() or "," in profile.label:
        raise UsageError("the label must not be empty, or have a comma")
    normalized = replace(
        profile, forge=address.kind, url=address.url, repository=address.repository
    )
    return replace(normalized, permissions=profile.level)


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise UsageError("a profile's name is up to 64 letters, digits, '.', '_' and '-'")
    return name


def saved_profiles() -> list[Profile]:
    """The usable profiles. The user's own come before a runner's, whose token is a bot's."""
    found = []
    for name in profile_names():
        try:
            found.append(load_profile(name, {}))
        except Failure as failure:
            log.warning("%s", failure)
    return sorted(found, key=lambda each: bool(each.provider))


def profile_for(checkout: Repository) -> Profile | None:
    """Find the saved profile whose clone is `checkout`, or whose repository is a remote of it."""
    for profile in saved_profiles():
        clone = find_repository(profile.directory) if profile.directory else None
        if clone and clone.common_dir == checkout.common_dir:
            return profile
        with suppress(OSError):
            if has_remote(read_text(checkout.common_dir / "config", MIB), profile.address):
                return profile
    return None


def has_remote(git_config: str, address: ForgeAddress) -> bool:
    """Whether the text of a git config names the repository at `address` as a remote."""
    host, path = re.escape(urlsplit(address.url).hostname or ""), re.escape(address.repository)
    remote = rf"^\s*url\s*=\s*(\S*[/@])?{host}([:/]\S*)?[:/]{path}(\.git)?/?\s*$"
    return re.search(remote, git_config, re.MULTILINE | re.IGNORECASE) is not None
