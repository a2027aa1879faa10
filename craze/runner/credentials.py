"""Finding the credentials that an agent could read, in what is about to leave the machine."""

import base64
import json
import os
import string
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

import trio

from craze.agents.known_keys import known_keys
from craze.agents.providers import resolve_provider
from craze.agents.sandbox import credentials_let_in
from craze.forge.profiles import Profile
from craze.store.config import load_config
from protocol.frozen import frozen

MARK = "[secret]"
_SHORTEST = 8
"""In letters and digits. A shorter value would be found by chance."""
_FOLDED = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_DROPPED = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


class Credentials:
    """It keeps every value that it has read: a login can be refreshed, or deleted by the agent."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    async def read(self, profile: Profile) -> frozenset[str]:
        """Raises `Failure`."""
        self._seen |= await trio.to_thread.run_sync(_readable, profile)
        return frozenset(self._seen)


@frozen
class Scanner:
    """It compares only letters and digits, in lower case.

    So line breaks, spacing, quoting, UTF-16 and the choice of base64 alphabet make no difference.
    """

    forms: tuple[tuple[str, frozenset[bytes]], ...]

    @classmethod
    def of(cls, secrets: Iterable[str]) -> "Scanner":
        long_enough = (each for each in secrets if len(_reduced(_bytes(each))) >= _SHORTEST)
        longest_first = sorted(long_enough, key=len, reverse=True)
        return cls(tuple((each, frozenset(map(_reduced, _forms(each)))) for each in longest_first))

    def __repr__(self) -> str:
        return f"<Scanner of {len(self.forms)} credentials>"

    def found_in(self, data: bytes | str) -> list[str]:
        reduced = _reduced(_bytes(data) if isinstance(data, str) else data)
        return [secret for secret, forms in self.forms if any(each in reduced for each in forms)]

    def cleaned(self, text: str, what: str) -> str:
        """`text` with each credential replaced. If one is encoded, a line that names `what`."""
        for secret, _ in self.forms:
            text = text.replace(secret, MARK)
        return f"**{what} is withheld**: it holds a credential." if self.found_in(text) else text


def _readable(profile: Profile) -> set[str]:
    config = load_config()
    provider = resolve_provider(profile.provider, config, {}).provider
    found = {profile.token, *credentials_let_in(provider, Path(profile.directory), config)}
    return found if profile.sandbox else found | known_keys(config, os.environ)


def _forms(secret: str) -> Iterator[bytes]:
    raw = _bytes(secret)
    yield from (raw, raw[::-1], raw.hex().encode(), json.dumps(secret).encode())
    yield from (quote(raw, safe=safe).encode() for safe in ("", "/"))
    # Inside a longer text it can begin at any of the three bytes that base64 takes together.
    for start in range(3):
        whole = (len(raw) - start) // 3 * 3
        yield base64.b64encode(raw[start : start + whole])


def _reduced(data: bytes) -> bytes:
    return data.translate(_FOLDED, _DROPPED)


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "replace")
