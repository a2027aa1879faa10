"""The ids of sessions, runs and hosts, which also name files."""

import os
import re
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
_SHORTEST_PART = 4
SHORT_ID_CHARS = 8
_SESSION_ID = re.compile(r"[A-Za-z0-9._-]{1,128}")
_HOST_ID = re.compile(r"[0-9a-f]{12}")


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
    """What lists show of an id: its end, since ids made close in time start alike."""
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
    """Those that a typed id names whole, else by the end of an id, else by the start of one.

    Those that it `is_called` count too, as by a title. An agent can choose its title, so that
    never competes with an id that is as long as the ones in lists.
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
    """For `no session ...`. What is no id may be a pasted secret, and is not repeated."""
    return wanted if is_session_id(wanted) else "with that title"
