"""Deciding what a rewind puts back, what it leaves, and whether it is refused."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import trio

from craze.errors import Failure
from craze.system.units import listed
from craze.workspace.checkpoints import text
from craze.workspace.checkpoints.changes import (
    Copy,
    FileChange,
    Step,
    TurnFindings,
    is_on_disk,
    path_bytes,
    path_shown,
    path_text,
    reversal,
    since_turn,
    undo_stack,
)
from craze.workspace.checkpoints.file_restore import blocked
from craze.workspace.checkpoints.log import LogHeader, TreeSnapshot
from craze.workspace.checkpoints.snapshots import files_in, is_among, unrecorded_in
from craze.workspace.checkpoints.store import CheckpointStore
from protocol.control.workspace import FileRevert, Left, PreviewRewind, Rewind, Rewound, WhyLeft
from protocol.text import MIB

_LIST_BYTES = MIB


@dataclass
class RewindPlan:
    header: LogHeader
    turn: int
    changes: list[FileChange]
    left: dict[str, WhyLeft] = field(default_factory=dict)
    """The paths that stay as they are, each with the reason."""
    overwrites: bool = False
    """Whether it also takes back an edit that was made outside the turns."""
    refusal: str = ""
    is_revert: bool = False

    def leave(self, paths: Iterable[str], why: WhyLeft) -> None:
        """Take `paths` out of the rewind. A path keeps the first reason that it was given."""
        self.left = dict.fromkeys(paths, why) | self.left
        self.changes = [change for change in self.changes if change.path not in self.left]

    def outcome(self, undoable: int) -> Rewound:
        by_reason = {
            why: sorted(path for path in self.left if self.left[path] == why)
            for why in get_args(WhyLeft)
        }
        left = [
            Left(why, shown := self._shown(paths), len(paths) - len(shown))
            for why, paths in by_reason.items()
            if paths
        ]
        has_git = os.path.lexists(Path(self.header.root, ".git"))
        return Rewound(
            self.turn,
            len(self.changes),
            self._shown(change.path for change in self.changes),
            untouched=tuple(path for each in left if each.why != "others" for path in each.paths),
            removed=self._shown(change.path for change in self.changes if not change.new),
            left=tuple(left),
            undoable=undoable,
            refusal=self.refusal,
            is_revert=self.is_revert,
            notice="" if has_git else text.NO_REPOSITORY,
        )

    def _shown(self, paths: Iterable[str]) -> tuple[str, ...]:
        """The first of `paths`, as many as fit in a reply, written for people."""
        shown, room = [], _LIST_BYTES
        for path in paths:
            if (room := room - len(path)) < 0:
                break
            shown.append(path_shown(path, self.header.inside))
        return tuple(shown)


async def plan_rewind(
    header: LogHeader,
    all_steps: Sequence[Step],
    present: TreeSnapshot,
    call: Rewind | PreviewRewind,
) -> RewindPlan:
    """Plan a rewind. The caller holds the store's lock.

    Raises `Failure` if there is nothing to take back.
    """
    store, root = CheckpointStore(header.store), Path(header.root)
    if isinstance(call, Rewind) and call.reverts:
        return await _plan_revert(header, await files_in(store, present), call.reverts)
    steps = _steps_to_take_back(all_steps, call)
    found = [await _findings_of(step, store, root) for step in steps]
    wanted = reversal(steps, await files_in(store, present))
    plan = RewindPlan(header, call.turn, [*wanted.changes])

    [hidden] = await unrecorded_in(store, present)
    paths = {change.path: change for change in wanted.changes}
    unseen = (p for p, each in paths.items() if not each.old and is_among(path_bytes(p), hidden))
    plan.leave(unseen, "unrecorded")
    plan.leave(_last_copies(root, found, paths, force=call.force), "only_copy")
    if not call.force:
        plan.leave((path for each in found for path in each.unsure if path in paths), "unsure")
    contested = [path for path in wanted.contested if path not in plan.left]
    plan.leave(await trio.to_thread.run_sync(blocked, root, plan.changes), "blocked")
    plan.leave((p for each in found for p in each.unrecorded if p not in paths), "unrecorded")
    plan.leave((path for each in found for path in each.others if path not in paths), "others")

    plan.overwrites = bool(contested)
    moves = [
        (s.turn, each.head_move) for s, each in zip(steps, found, strict=True) if each.head_move
    ]
    if plan.changes and not call.force and moves:
        turn, move = moves[0]
        plan.refusal = text.head_moved(turn, move)
    elif contested and not call.force:
        plan.refusal = text.contested([path_shown(p, header.inside) for p in contested], steps)
    return plan


async def _plan_revert(
    header: LogHeader, present: Mapping[str, str], reverts: Sequence[FileRevert]
) -> RewindPlan:
    """Plan to make all of these changes, or if one cannot be made, none."""
    root, changes = Path(header.root), [FileChange(r.path, r.before, r.after) for r in reverts]
    plan = RewindPlan(header, 0, changes, is_revert=True)
    differing = (each.path for each in changes if present.get(each.path, "") != each.old)
    unseen = (each.path for each in changes if not each.old and is_on_disk(root, each.path))
    if changed := [path_shown(path, header.inside) for path in {*differing, *unseen}]:
        plan.refusal = text.changed_since_shown(changed)
    elif stuck := await trio.to_thread.run_sync(blocked, root, changes):
        named = listed([path_shown(path, header.inside) for path in stuck])
        plan.refusal = f"{named} is unwritable, or has something else in its way"
    return plan


def _steps_to_take_back(steps: Sequence[Step], call: Rewind | PreviewRewind) -> Sequence[Step]:
    if call.undo:
        if rewinds := undo_stack(steps):
            return rewinds[-1:]
        raise Failure("there is no rewind to undo")
    if chosen := since_turn(steps, call.turn):
        return chosen
    raise Failure(text.no_such_turn(call.turn, steps))


async def _findings_of(step: Step, store: CheckpointStore, root: Path) -> TurnFindings:
    """A step's findings, or a cautious guess at them if the turn was never examined.

    If an ignored file has gone since, any file that the turn added may be that one, renamed.
    """
    if step.findings or step.is_rewind:
        return step.findings or TurnFindings()
    [blob] = await store.read_blobs([step.unrecorded_before])
    paths = (path_text(path) for path in blob.split(b"\0") if path)
    gone = [path for path in paths if not is_on_disk(root, path)]
    findings = TurnFindings(unrecorded=(*gone,))
    if not gone:
        return findings
    source = next((path for path in gone if not path.endswith("/")), "")
    added = (Copy(change.path, source) for change in step.changes if not change.old)
    return replace(findings, copies=(*added,))


def _last_copies(
    root: Path, found: Sequence[TurnFindings], wanted: Mapping[str, FileChange], *, force: bool
) -> list[str]:
    """The files that a rewind must leave, because they may be the only copy of an unrecorded file.

    `force` overrides this only for a file of unknown origin, which may well have come from an
    archive.
    """
    overwritten = {path for each in found for path in each.unrecorded}

    def is_safe(source: str) -> bool:
        if not source:
            return force
        if source in wanted:
            return bool(wanted[source].new)
        return source not in overwritten and is_on_disk(root, source)

    copies = (copy for each in found for copy in each.copies if copy.path in wanted)
    return [copy.path for copy in copies if wanted[copy.path].old and not is_safe(copy.source)]
