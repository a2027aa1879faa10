"""Join codes, which carry a profile's shared settings to another machine.

A code is no secret and no proof: anybody can read one, or make one up. So it has no token, it
cannot turn the sandbox off or loosen a saved profile, and it is taken only in a clone of the
repository that it names.
"""

import base64
import shlex
from contextlib import suppress
from dataclasses import fields

from craze.errors import Failure, UsageError
from craze.forge.profiles import DEFAULT_NAME, Profile, has_remote
from craze.system.files import read_text
from craze.system.terminal_text import row_text
from craze.workspace.repository import find_repository
from protocol.codec import decode, encode
from protocol.frozen import frozen
from protocol.text import MIB

_PREFIX = "craze1."
_TIGHTEST_FIRST = ("read-only", "standard", "full")


@frozen(kw_only=True)
class _Invitation:
    """The fields of a `Profile` that a team shares."""

    forge: str
    url: str
    repository: str
    provider: str
    model: str
    permissions: str
    label: str
    check: str
    trusted: tuple[str, ...]
    push: bool
    ci_interval: float
    integrations: tuple[str, ...]


def join_code(profile: Profile) -> str:
    shared = {each.name: getattr(profile, each.name) for each in fields(_Invitation)}
    payload = encode(_Invitation(**shared))
    if profile.token.encode() in payload:
        raise Failure("a setting of this profile holds its token, which a join code would show")
    return _PREFIX + base64.urlsafe_b64encode(payload).decode().rstrip("=")


def settings_in(code: str) -> dict[str, object]:
    """The changes that a code makes to a profile. Mail may have wrapped it. Raises `UsageError`."""
    code = "".join(code.split())
    with suppress(ValueError):
        if code.startswith(_PREFIX):
            payload = base64.urlsafe_b64decode(code.removeprefix(_PREFIX) + "==")
            return dict(vars(decode(_Invitation, payload)))
    raise UsageError("--join needs the whole code that craze runner invite prints")


def check_joining(saved: Profile, joined: Profile, name: str = DEFAULT_NAME) -> None:
    """Raise `Failure` if joining would replace or loosen a profile, or send a token elsewhere."""
    address = joined.address
    if saved.forge:
        if saved.address != address:
            raise Failure(f"this profile is for {saved.address.web}: give the new one a --name")
        if saved.provider and (flags := _flags_that_loosen(saved, joined)):
            flags += [] if name == DEFAULT_NAME else ["--name", name]
            raise Failure(
                "this code would loosen the profile or replace its check; if you want that, "
                f"first run: craze runner connect {row_text(shlex.join(flags), 2000)}"
            )
        return
    with suppress(OSError):
        clone = find_repository(joined.directory)
        if clone and has_remote(read_text(clone.common_dir / "config", MIB), address):
            return
    raise Failure(f"this code is for {address.web}: run it in a clone of that")


def _flags_that_loosen(saved: Profile, joined: Profile) -> list[str]:
    """The flags of `craze runner connect` for the changes that only the machine's user may make."""
    flags = []
    if joined.check != saved.check:
        flags += ["--check", joined.check]
    if saved.trusted and not (joined.trusted and set(joined.trusted) <= set(saved.trusted)):
        flags += ["--trust", ",".join(joined.trusted)]
    if _TIGHTEST_FIRST.index(joined.level) > _TIGHTEST_FIRST.index(saved.level):
        flags += ["--profile", joined.level]
    if not set(joined.integrations) <= set(saved.integrations):
        flags += ["--integrations", ",".join(joined.integrations)]
    if joined.push and not saved.push:
        flags.append("--push")
    return flags
