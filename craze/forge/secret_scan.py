"""Finds the credentials that an agent could have read, in text that is about to be published."""

import base64
import json
import os
import string
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

import trio

from craze.agents.known_keys import keys_of_pools, known_keys
from craze.agents.providers import resolve_provider
from craze.agents.sandbox import credentials_let_in
from craze.forge.profiles import Profile
from craze.store.config import load_config
from protocol.frozen import frozen

MARK = "[secret]"
_MIN_SECRET_LENGTH = 8
"""Counted in letters and digits. A shorter value would turn up by chance."""
_TO_LOWER_CASE = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


class SeenCredentials:
    """Every credential seen so far.

    None is forgotten, since an agent can replace or delete a login.
    """

    def __init__(self) -> None:
        self._seen: set[str] = set()

    async def read(self, profile: Profile) -> frozenset[str]:
        """Add the credentials that the agent can read now, and return all. Raises `Failure`."""
        self._seen |= {profile.token} | await trio.to_thread.run_sync(
            lambda: readable_credentials(
                profile.provider, Path(profile.directory), sandboxed=profile.sandbox
            )
        )
        return frozenset(self._seen)


@frozen
class SecretScanner:
    """Searches data for credentials, as they are and in common encodings.

    It compares only letters and digits, in lower case. So line breaks, spacing, quoting, UTF-16 and
    the choice of base64 alphabet make no difference.
    """

    forms: tuple[tuple[str, frozenset[bytes]], ...]

    @classmethod
    def of(cls, secrets: Iterable[str]) -> "SecretScanner":
        long_enough = (
            each for each in secrets if len(_reduced(_bytes(each))) >= _MIN_SECRET_LENGTH
        )
        longest_first = sorted(long_enough, key=len, reverse=True)
        return cls(
            tuple((each, frozenset(map(_reduced, _encodings(each)))) for each in longest_first)
        )

    def __repr__(self) -> str:
        return f"<SecretScanner of {len(self.forms)} credentials>"

    def found_in(self, data: bytes | str) -> list[str]:
        reduced = _reduced(_bytes(data) if isinstance(data, str) else data)
        return [secret for secret, forms in self.forms if any(each in reduced for each in forms)]

    def cleaned(self, text: str, what: str) -> str:
        """Mask each credential. If an encoded one remains, return only a line that names `what`."""
        for secret, _ in self.forms:
            text = text.replace(secret, MARK)
        return f"**{what} is withheld**: it holds a credential." if self.found_in(text) else text


def readable_credentials(provider_id: str, workspace: Path, *, sandboxed: bool) -> set[str]:
    """The logins and keys that craze knows such an agent can read. It blocks. Raises `Failure`."""
    config = load_config()
    provider = resolve_provider(provider_id, config, {}).provider
    found = credentials_let_in(provider, workspace, config) | keys_of_pools(config, os.environ)
    return found if sandboxed else found | known_keys(config, os.environ)


def _encodings(secret: str) -> Iterator[bytes]:
    raw = _bytes(secret)
    yield from (raw, raw[::-1], raw.hex().encode(), json.dumps(secret).encode())
    yield from (quote(raw, safe=safe).encode() for safe in ("", "/"))
    # base64 encodes three bytes at a time, and in a longer text a secret can start at any.
    for start in range(3):
        whole = (len(raw) - start) // 3 * 3
        yield base64.b64encode(raw[start : start + whole])


def _reduced(data: bytes) -> bytes:
    return data.translate(_TO_LOWER_CASE, _NOT_ALPHANUMERIC)


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "replace")
