"""A profile: a forge's repository, the token for it, and how its assignments are run."""

import os
import re
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Literal

from craze.errors import Failure, UsageError
from craze.forge.address import Address, checked_address
from craze.store.paths import craze_dir, runners_dir
from craze.store.private_records import read_private, write_private
from craze.system.directories import make_directories, private_directory
from craze.system.environment import FORGE_TOKEN_VARIABLE
from protocol.codec import leftovers, member
from protocol.frozen import frozen

VERSION = 1
DEFAULT_NAME = "default"
LEAST_SECONDS = 0.1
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
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_TOKEN = re.compile(r"[!-~]{8,1024}")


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
    """Logins. With none, the repository's members."""
    push: bool = member(True, always=True)
    sandbox: bool = member(True, always=True)
    ci_interval: float = 30
    """Seconds between two looks at checks that are running."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def address(self) -> Address:
        return checked_address(self.forge, self.url, self.repository)

    @property
    def level(self) -> Literal["read-only", "standard", "full"]:
        match self.permissions:
            case "read-only" | "standard" | "full" as level:
                return level
        raise UsageError("the permissions must be read-only, standard or full")

    @property
    def may_push(self) -> bool:
        return self.push and self.level != "read-only"


def profile_dir(name: str) -> Path:
    """All that a profile's runner keeps. It is made if need be, and checked."""
    make_directories(craze_dir())
    return private_directory(
        private_directory(runners_dir(), own_group_ok=True) / _checked(name), own_group_ok=True
    )


def profile_names() -> list[str]:
    return sorted(path.parent.name for path in runners_dir().glob("*/profile.json"))


def saved_profile(name: str) -> Profile | None:
    if not os.path.lexists(runners_dir() / _checked(name) / "profile.json"):
        return None
    return read_private(Profile, profile_dir(name) / "profile.json", VERSION)


def save_profile(name: str, profile: Profile) -> None:
    write_private(profile_dir(name) / "profile.json", profile)


def load_profile(name: str, environ: Mapping[str, str] = os.environ) -> Profile:
    """The saved one under the environment's overrides. Raises `Failure` unless it is complete."""
    profile = changed(saved_profile(name) or Profile(), overrides(environ))
    if not profile.forge:
        flag = "" if name == DEFAULT_NAME else f" --name {name}"
        raise Failure(f"no forge is connected: run craze runner connect{flag}")
    return checked_profile(profile)


def overrides(environ: Mapping[str, str]) -> dict[str, object]:
    given = {key: environ.get(variable, "").strip() for key, variable in OVERRIDES.items()}
    return {key: value for key, value in given.items() if value}


def changed(profile: Profile, changes: Mapping[str, object]) -> Profile:
    """A token belongs to its server, and does not follow the profile to another."""
    new = replace(profile, **changes)  # type: ignore[arg-type]
    is_elsewhere = new.url.rstrip("/") != profile.url
    return replace(new, token="") if is_elsewhere and "token" not in changes else new


def checked_profile(profile: Profile) -> Profile:
    """With its address in the usual spelling. Raises `UsageError`."""
    address = profile.address
    if not profile.token:
        ways = f"give craze runner connect one, or set {FORGE_TOKEN_VARIABLE}"
        raise UsageError(f"no token for {address.url}: {ways}")
    if not _TOKEN.fullmatch(profile.token):
        raise UsageError("a token is 8 to 1,024 ASCII characters, with no space")
    if not profile.ci_interval >= LEAST_SECONDS:
        raise UsageError("the CI interval must be at least 100ms")
    if not profile.label.strip() or "," in profile.label:
        raise UsageError("the label must not be empty, or have a comma")
    spelt = replace(profile, forge=address.kind, url=address.url, repository=address.repository)
    return replace(spelt, permissions=profile.level)


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise UsageError("a profile's name is up to 64 letters, digits, '.', '_' and '-'")
    return name
