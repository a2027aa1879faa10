"""Finds single facts in a journal of any size, by searching its bytes."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from craze.store.journal_lines import EventLine
from protocol.codec import DecodeError, decode, from_json
from protocol.control.events import MetaEvent
from protocol.control.settings import Spend
from protocol.frozen import frozen
from protocol.times import Time

# An agent's text cannot match these, since quotes inside a JSON string are escaped.
_USAGE = b'"usage":{"contextTokens"'
_PRICED_SESSION = b'"unpriced":false}}'
_TURN = b'"eventType":"turn"'
_IN_LEDGER = b'"inLedger":true'
_MINUTE = re.compile(rb'"at":"([0-9T:-]{16})')


@frozen
class RunSpend:
    """What one run of a session has used, as its agent reported it."""

    opening: Spend | None
    """The usage reported before the first turn. If above zero, it includes the earlier runs."""
    last: Spend
    at: Time
    first_cost: int = 0
    """The first cost that the agent reported, in picodollars."""


def run_spend(path: Path) -> RunSpend | None:
    with mapped(path) as data:
        return _spend_until(data, _end(data))


def daily_spends(path: Path, day_at: Callable[[str], str]) -> dict[str, RunSpend]:
    """What a run had used by the end of each day. `day_at` takes a UTC time, up to its minute."""
    with mapped(path) as data:
        ends, start, end = {}, 0, _end(data)
        while (found := data.find(_USAGE, start, end)) >= 0:
            line, start = data.rfind(b"\n", 0, found) + 1, data.find(b"\n", found) + 1
            if minute := _MINUTE.search(data, line, start):
                ends[day_at(minute[1].decode())] = start
        return {day: spend for day, end in ends.items() if (spend := _spend_until(data, end))}


def is_in_ledger(path: Path) -> bool:
    """Whether the run's host wrote its usage to the ledger."""
    with suppress(OSError), path.open("rb") as file:
        return _IN_LEDGER in file.readline()
    return False


def _spend_until(data: mmap.mmap | bytes, end: int) -> RunSpend | None:
    last = _line_at(data, data.rfind(_USAGE, 0, end))
    if last is None or (spend := _spend_in(last)) is None:
        return None
    first_turn = data.find(_TURN, 0, end)
    opening = _line_at(data, data.rfind(_USAGE, 0, end if first_turn < 0 else first_turn))
    priced = _spend_in(_line_at(data, data.find(_PRICED_SESSION, 0, end)))
    return RunSpend(_spend_in(opening), spend, last.at, priced.cost_pico_usd if priced else 0)


def last_turn_time(path: Path) -> Time:
    """Return when a turn last began or ended, or "" if the journal has no turn."""
    with mapped(path) as data:
        line = _line_at(data, data.rfind(_TURN, 0, _end(data)))
    return line.at if line else ""


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap | bytes]:
    """Map a file into memory. A file that is empty or cannot be read gives no bytes."""
    with ExitStack() as stack:
        data: mmap.mmap | bytes = b""
        with suppress(OSError, ValueError), path.open("rb") as file:
            data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        yield data


def _end(data: mmap.mmap | bytes) -> int:
    """Return the offset just after the last complete line."""
    return data.rfind(b"\n") + 1


def _line_at(data: mmap.mmap | bytes, offset: int) -> EventLine | None:
    if offset >= 0:
        with suppress(DecodeError):
            return decode(
                EventLine, data[data.rfind(b"\n", 0, offset) + 1 : data.find(b"\n", offset)]
            )
    return None


def _spend_in(line: EventLine | None) -> Spend | None:
    with suppress(DecodeError):
        if line and (state := from_json(MetaEvent, line.event).state) and state.usage:
            return state.usage.session
    return None
