"""`results/ID/read.json`: how many of a session's turn results a person has seen."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.callers import own_session_id
from craze.store.private_records import read_rebuildable, write_private
from craze.store.turn_results import ResultStore
from protocol.codec import leftovers, member
from protocol.frozen import frozen

VERSION = 1


@frozen(kw_only=True)
class ReadMark:
    version: int = member(VERSION, always=True)
    count: int = 0
    """Compared with the count of results. A time would go wrong when the clock is set back."""
    unknown: Mapping[str, object] = leftovers()


def read_count(session_id: str) -> int:
    """How many of the session's results have been seen. A damaged mark counts as none."""
    mark = read_rebuildable(ReadMark, _path(session_id))
    return mark.count if mark else 0


def mark_read(session_id: str, *, turn: int = 0, has_host: bool = True) -> None:
    """Record that a person has seen the session's finished turns. It blocks, and never raises.

    `turn` is the number of the ended turn that was shown, if only one was. Nothing is recorded for
    an earlier turn than the last, or if this process acts for an agent.
    """
    with suppress(Failure):
        state = ResultStore(session_id).state()
        if turn and state.last and turn < state.last.number:
            return
        # A turn that its host never ended is counted only by the session's next host.
        is_cut_off = state.running is not None and (state.running.number == turn or not has_host)
        count = state.count + is_cut_off
        if count > read_count(session_id) and not own_session_id():
            write_private(_path(session_id), ReadMark(count=count))


def _path(session_id: str) -> Path:
    return ResultStore(session_id).folder / "read.json"
