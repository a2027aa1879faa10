"""Join codes, which carry a profile's shared settings to another machine.

A code is no secret and no proof: anybody can read one, or make one up. So it has no token, it
cannot turn the sandbox off, and it is taken only in a clone of the repository that it names.
"""

import base64
from contextlib import suppress
from dataclasses import fields

from craze.errors import Failure, UsageError
from craze.forge.profiles import Profile, has_remote
from craze.system.files import read_text
from craze.workspace.repository import find_repository
from protocol.codec import decode, encode
from protocol.frozen import frozen
from protocol.text import MIB

_PREFIX = "craze1."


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


def check_joining(saved: Profile, joined: Profile) -> None:
    """Raise `Failure` if joining would replace another profile, or send a token somewhere new."""
    address = joined.address
    if saved.forge:
        if saved.address != address:
            raise Failure(f"this profile is for {saved.address.web}: give the new one a --name")
        return
    with suppress(OSError):
        clone = find_repository(joined.directory)
        if clone and has_remote(read_text(clone.common_dir / "config", MIB), address):
            return
    raise Failure(f"this code is for {address.web}: run it in a clone of that")
