"""Making, checking and matching the ids of sessions, runs and hosts. They also name files."""

import os
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from protocol.patterns import lazy_pattern

T = TypeVar("T")
_SHORTEST_PART = 4
SHORT_ID_CHARS = 8
_SESSION_ID = lazy_pattern(r"[A-Za-z0-9._-]{1,128}")
_HOST_ID = lazy_pattern(r"[0-9a-f]{12}")


def uuid7() -> str:
    """A UUID that starts with the time in milliseconds (RFC 9562; in `uuid` from Python 3.14)."""
    raw = bytearray((time.time_ns() // 1_000_000).to_bytes(6) + os.urandom(10))
    raw[6] = 0x70 | raw[6] & 0x0F
    raw[8] = 0x80 | raw[8] & 0x3F
    digits = raw.hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def host_id() -> str:
    """A new id for a host or a hub."""
    return os.urandom(6).hex()


def is_host_id(text: str) -> bool:
    return _HOST_ID.fullmatch(text) is not None


def is_session_id(text: str) -> bool:
    """Whether `text` has the form of a session id, and so is safe as a file's name."""
    return _SESSION_ID.fullmatch(text) is not None and text not in (".", "..")


def short_id(session_id: str) -> str:
    """The end of an id, which lists show.

    Ids made close in time start alike, so the end is used.
    """
    return session_id[-SHORT_ID_CHARS:]


def best_matches(
    among: Sequence[T],
    wanted: str,
    is_named: Callable[[T], bool],
    *,
    ending: Callable[[T], str],
    beginnings: Sequence[Callable[[T], str]],
    is_called: Callable[[T], bool] = lambda _: False,
) -> list[T]:
    """The items that match what a user typed, by the best kind of match that finds any.

    A whole id (`is_named`) is best, then the `ending` of an id, then each of `beginnings` in turn.
    Items whose title matches (`is_called`) are added to a partial match, unless `wanted` is as long
    as a short id: an agent chooses its own title, and must not be able to pose as another session.
    """
    if not wanted:
        return []
    if found := [each for each in among if is_named(each)]:
        return found
    if len(wanted) >= _SHORTEST_PART:
        found = [each for each in among if ending(each).endswith(wanted)]
        for beginning in beginnings:
            found = found or [each for each in among if beginning(each).startswith(wanted)]
    if found and len(wanted) >= SHORT_ID_CHARS:
        return found
    return [*found, *(each for each in among if is_called(each) and each not in found)]


def shown_id(wanted: str) -> str:
    """`wanted` as it may appear after `no session`.

    Text that is not an id may be a pasted secret, so it is not repeated.
    """
    return wanted if is_session_id(wanted) else "with that title"
