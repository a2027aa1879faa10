"""What a step did to the files, and what follows from several steps. No I/O."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from protocol.frozen import frozen

_UNDECODED = re.compile("[\udc80-\udcff]")
_ESCAPED = re.compile("\0(..)")


@frozen
class FileChange:
    """Each side is `<mode> <blob id>`, or empty where there is no file."""

    path: str
    """From the checkout's root, as `path_text` gives it."""
    old: str = ""
    new: str = ""


@frozen
class Copy:
    """A changed file that holds something which no checkpoint had before."""

    path: str
    source: str = ""
    """The unrecorded file that it came from. Empty if it was moved in from who knows where."""


@frozen(kw_only=True)
class TurnFindings:
    """What else was found out at the end of a turn. Paths are as in a `FileChange`."""

    unsure: tuple[str, ...] = ()
    """Those of the turn's changes that may be somebody else's, wholly or in part."""
    others: tuple[str, ...] = ()
    """What somebody else changed meanwhile. These are not among the turn's changes."""
    unrecorded: tuple[str, ...] = ()
    """What it changed that no checkpoint holds. A path outside the checkout is absolute."""
    copies: tuple[Copy, ...] = ()
    head_move: str = ""
    """How it brought in files that were not its work: `switched from main to old`."""
    reports_calls: bool = False
    """The agent was known by then to report its tool calls."""


@frozen(kw_only=True)
class Step:
    """A turn, or a rewind, with what it changed."""

    turn: int
    """For a rewind, the turn that it went back to, or 0 if it undid another rewind."""
    is_rewind: bool = False
    prompt: str = ""
    changes: tuple[FileChange, ...] = ()
    skipped: tuple[str, ...] = ()
    is_unsure: bool = False
    """Its host died, so its end was recorded later, with whatever else had changed by then."""
    findings: TurnFindings | None = None
    """None for a rewind, and for a turn that nobody examined as it ended."""
    unrecorded_before: str = ""
    """The `Snapshot.unrecorded` of its beginning."""
    stacking: int = 1
    """For a rewind: 1 if it can be undone, -1 if it undid one, 0 if it undid only a part of one."""


@frozen
class Reversal:
    changes: tuple[FileChange, ...]
    """From the files as they are to the files as they were."""
    contested: tuple[str, ...]
    """Those paths where this would also take back what somebody else did."""


def net_changes(steps: Iterable[Step]) -> list[FileChange]:
    """From each path's first state to its last."""
    net: dict[str, FileChange] = {}
    for change in (change for step in steps for change in step.changes):
        net[change.path] = replace(net.get(change.path, change), new=change.new)
    return [change for _, change in sorted(net.items()) if change.old != change.new]


def since_turn(steps: Sequence[Step], turn: int) -> Sequence[Step]:
    """That turn and all that came after it. Empty if there was no such turn."""
    starts = (at for at, step in enumerate(steps) if step.turn == turn and not step.is_rewind)
    return steps[next(starts, len(steps)) :]


def undo_stack(steps: Iterable[Step]) -> list[Step]:
    """The rewinds that have not been undone, the latest last."""
    stack: list[Step] = []
    for step in (step for step in steps if step.is_rewind):
        if step.stacking < 0:
            del stack[-1:]
        elif step.stacking and step.changes:
            stack.append(step)
    return stack


def reversal(steps: Sequence[Step], present: Mapping[str, str]) -> Reversal:
    """What takes `steps` back, given the present state of every recorded file."""
    trails: dict[str, list[tuple[Step, FileChange]]] = {}
    for step in steps:
        for change in step.changes:
            trails.setdefault(change.path, []).append((step, change))
    wanted = (
        FileChange(path, present.get(path, ""), trails[path][0][1].old) for path in sorted(trails)
    )
    changes = tuple(change for change in wanted if change.old != change.new)
    contested = (each.path for each in changes if _has_outside_edit(trails[each.path], each.old))
    return Reversal(changes, tuple(contested))


def _has_outside_edit(trail: list[tuple[Step, FileChange]], present: str) -> bool:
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
    plain = _ESCAPED.sub("�", text)
    if plain.startswith("/"):
        return plain
    return os.path.relpath(f"/{plain}", f"/{inside}") + ("/" if plain.endswith("/") else "")


def is_on_disk(root: Path, text: str) -> bool:
    return os.path.lexists(path_on_disk(root, text))


def path_on_disk(root: Path, text: str) -> Path:
    return root / os.fsdecode(path_bytes(text))
