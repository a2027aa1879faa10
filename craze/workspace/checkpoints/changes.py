"""The changes that a step (a turn or a rewind) made, and how steps add up or reverse. No I/O."""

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
    """One file's states before and after. A state is `<mode> <blob id>`, or `""` for no file."""

    path: str
    """Relative to the checkout's root, as `path_text` gives it."""
    old: str = ""
    new: str = ""


@frozen
class Copy:
    """A changed file with content from an unrecorded file. It may be the only copy left."""

    path: str
    source: str = ""
    """The unrecorded file that the content came from. Empty if its origin is unknown."""


@frozen(kw_only=True)
class TurnFindings:
    """What the end of a turn showed besides its changes. Paths are as in a `FileChange`."""

    unsure: tuple[str, ...] = ()
    """Those of the turn's changes that may be somebody else's, wholly or in part."""
    others: tuple[str, ...] = ()
    """What somebody else changed meanwhile. These are not among the turn's changes."""
    unrecorded: tuple[str, ...] = ()
    """What it changed that no checkpoint holds. A path outside the checkout is absolute."""
    copies: tuple[Copy, ...] = ()
    head_move: str = ""
    """How HEAD moved, if that brought in other people's files: `switched from main to old`."""
    bases: tuple[str, ...] = ()
    """A worktree's merge base with its target before and after the turn, if the turn moved it."""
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
    """The files that were too large or unreadable, and so are in no snapshot."""
    is_unsure: bool = False
    """Its host died, so its end was recorded later, with whatever else had changed by then."""
    findings: TurnFindings | None = None
    """None for a rewind, and for a turn that nobody examined as it ended."""
    unrecorded_before: str = ""
    """The `TreeSnapshot.unrecorded` of the snapshot at its beginning."""
    stacking: int = 1
    """A rewind's effect on the undo stack: 1 pushes it, -1 pops one, 0 (a partial undo) neither."""


@frozen
class Reversal:
    """The changes that take some steps back."""

    changes: tuple[FileChange, ...]
    """Each leads from a file as it is now to the file as it was."""
    contested: tuple[str, ...]
    """The paths where this would also take back what somebody else did."""


def net_changes(steps: Iterable[Step]) -> list[FileChange]:
    """The steps' combined changes, from each path's first state to its last."""
    net: dict[str, FileChange] = {}
    for change in (change for step in steps for change in step.changes):
        net[change.path] = replace(net.get(change.path, change), new=change.new)
    return [change for _, change in sorted(net.items()) if change.old != change.new]


def since_turn(steps: Sequence[Step], turn: int) -> Sequence[Step]:
    """The steps from that turn on. Empty if there was no such turn."""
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
    """Work out how to take `steps` back, given the present state of every recorded file."""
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
    """Whether a file's `present` state includes an edit from between or after the steps.

    `trail` is each step that changed the file. A turn that starts from such an edit carries it on.
    """
    theirs, last = set(), trail[0][1].old
    for step, change in trail:
        if change.old != last:
            theirs.add(change.old)
        if step.is_unsure or (change.old in theirs and not step.is_rewind):
            theirs.add(change.new)
        last = change.new
    return present != last or present in theirs


def path_text(raw: bytes) -> str:
    """Encode a path as text that JSON can hold.

    A byte that is not UTF-8 becomes a NUL and two hex digits.
    """
    text = raw.decode("utf-8", "surrogateescape")
    return _UNDECODED.sub(lambda found: f"\0{ord(found[0]) & 0xFF:02x}", text)


def path_bytes(text: str) -> bytes:
    """The inverse of `path_text`."""
    restored = _ESCAPED.sub(lambda found: chr(0xDC00 + int(found[1], 16)), text)
    return restored.encode("utf-8", "surrogateescape")


def path_shown(text: str, inside: str = ".") -> str:
    """A path for people to read, relative to the folder `inside`."""
    plain = _ESCAPED.sub("�", text)
    if plain.startswith("/"):
        return plain
    return os.path.relpath(f"/{plain}", f"/{inside}") + ("/" if plain.endswith("/") else "")


def is_on_disk(root: Path, text: str) -> bool:
    return os.path.lexists(path_on_disk(root, text))


def path_on_disk(root: Path, text: str) -> Path:
    return root / os.fsdecode(path_bytes(text))
