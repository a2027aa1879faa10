"""What a step did to the files, and what follows from several steps. No I/O."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from protocol.frozen import frozen

_UNDECODED = re.compile("[\udc80-\udcff]")
_ESCAPED = re.compile("\0(..)")


@frozen
class Change:
    """Each side is `<mode> <blob id>`, or empty where there is no file."""

    path: str
    """From the checkout's root, as `path_text` gives it."""
    old: str = ""
    new: str = ""


@frozen(kw_only=True)
class Step:
    """A turn, or a rewind, with what it changed."""

    turn: int
    """For a rewind, the turn that it went back to, or 0 if it undid another rewind."""
    is_rewind: bool = False
    prompt: str = ""
    changes: tuple[Change, ...] = ()
    skipped: tuple[str, ...] = ()
    is_unsure: bool = False
    """Its host died, so its end was recorded later, with whatever else had changed by then."""


@frozen
class Reversal:
    changes: tuple[Change, ...]
    """From the files as they are to the files as they were."""
    contested: tuple[str, ...]
    """Those paths where this would also take back what somebody else did."""


def net_changes(steps: Iterable[Step]) -> list[Change]:
    """From each path's first state to its last."""
    net: dict[str, Change] = {}
    for change in (change for step in steps for change in step.changes):
        net[change.path] = replace(net.get(change.path, change), new=change.new)
    return [change for _, change in sorted(net.items()) if change.old != change.new]


def since_turn(steps: Sequence[Step], turn: int) -> Sequence[Step]:
    """That turn and all that came after it. Empty if there was no such turn."""
    starts = (at for at, step in enumerate(steps) if step.turn == turn and not step.is_rewind)
    return steps[next(starts, len(steps)) :]


def reversal(steps: Sequence[Step], present: Mapping[str, str]) -> Reversal:
    """What takes `steps` back, given the present state of every recorded file."""
    trails: dict[str, list[tuple[Step, Change]]] = {}
    for step in steps:
        for change in step.changes:
            trails.setdefault(change.path, []).append((step, change))
    wanted = (
        Change(path, present.get(path, ""), trails[path][0][1].old) for path in sorted(trails)
    )
    changes = tuple(change for change in wanted if change.old != change.new)
    contested = (each.path for each in changes if _is_anothers(trails[each.path], each.old))
    return Reversal(changes, tuple(contested))


def _is_anothers(trail: list[tuple[Step, Change]], present: str) -> bool:
    """Whether `present` holds an edit from between or after the steps. Turns build on those."""
    theirs, last = set(), trail[0][1].old
    for step, change in trail:
        if change.old != last:
            theirs.add(change.old)
        if step.is_unsure or (change.old in theirs and not step.is_rewind):
            theirs.add(change.new)
        last = change.new
    return present != last or present in theirs


def path_text(raw: bytes) -> str:
    """A path as text that JSON can hold: a byte that is not UTF-8 is NUL and two hex digits."""
    text = raw.decode("utf-8", "surrogateescape")
    return _UNDECODED.sub(lambda found: f"\0{ord(found[0]) & 0xFF:02x}", text)


def path_bytes(text: str) -> bytes:
    restored = _ESCAPED.sub(lambda found: chr(0xDC00 + int(found[1], 16)), text)
    return restored.encode("utf-8", "surrogateescape")


def path_shown(text: str, inside: str = ".") -> str:
    """For people: as seen from the folder `inside`."""
    return os.path.relpath(f"/{_ESCAPED.sub('�', text)}", f"/{inside}")
