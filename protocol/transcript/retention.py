"""How much of a session a model keeps, and what an entry weighs against that."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass

from protocol.control.snapshot import Entry, RosterAgent
from protocol.frozen import frozen
from protocol.text import KIB, MIB, size
from protocol.times import parse_time


@frozen
class Bounds:
    """The limits of one transcript."""

    entries: int
    weight: int
    run: int = 64 * KIB
    """A longer run keeps only its tail."""


@frozen
class Retention:
    main: Bounds = Bounds(5000, 8 * MIB)
    child: Bounds = Bounds(1000, MIB)
    finished_agents: int = 32


STANDARD = Retention()
"""The limits of a host. A client that restores its snapshots must keep the same."""

_NO_BOUNDS = Bounds(sys.maxsize, sys.maxsize, sys.maxsize)
KEEP_ALL = Retention(_NO_BOUNDS, _NO_BOUNDS, sys.maxsize)
"""For reading a whole journal: nothing is dropped or cut."""


def weigh(entry: Entry) -> int:
    """The bytes of an entry's text and of every string in its payload. Times weigh nothing."""
    tool_time = size(entry.tool.at) if entry.tool else 0
    return _string_bytes((entry.text, entry.tool, entry.plan, entry.err)) - tool_time


def _string_bytes(values: Iterable[object]) -> int:
    total = 0
    for value in filter(None, values):
        if isinstance(value, str):
            total += size(value)
        elif isinstance(value, tuple):
            total += _string_bytes(value)
        elif is_dataclass(value):
            total += _string_bytes(vars(value).values())
    return total


def evicted(agents: Mapping[str, RosterAgent], keep: int, *, spare: str) -> list[str]:
    """The finished sub-agents beyond `keep`, earliest to end first."""
    finished = [row for row in agents.values() if row.finish]
    if (excess := len(finished) - keep) <= 0:
        return []
    return [row.info.id for row in sorted(finished, key=_ending) if row.info.id != spare][:excess]


def _ending(row: RosterAgent) -> tuple[float, int]:
    try:
        return parse_time(row.info.ended_at), row.finish
    except ValueError:
        return -math.inf, row.finish
