"""Recording one session's turns and rewinding them. Only the holder of its claim may do so."""

import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.directories import make_directories
from craze.system.files import os_error_text
from craze.system.terminal_text import row_text
from craze.workspace.checkpoints import text
from craze.workspace.checkpoints.activity import ActivityFile, ActivityFolder
from craze.workspace.checkpoints.changes import path_shown, undo_stack
from craze.workspace.checkpoints.file_attributes import read_attributes
from craze.workspace.checkpoints.file_restore import restore
from craze.workspace.checkpoints.interface import CheckpointResult
from craze.workspace.checkpoints.log import (
    Began,
    CheckpointLog,
    Ended,
    LogHeader,
    TreeSnapshot,
    read_checkpoint_log,
    saved_header,
    session_dir,
)
from craze.workspace.checkpoints.open_turn import OpenTurn, moved_bases, read_head
from craze.workspace.checkpoints.relocation import lost_repository, require_checkout
from craze.workspace.checkpoints.review import NoCheckpoints, preview_rewind, show_diff
from craze.workspace.checkpoints.rewind_plan import RewindPlan, plan_rewind
from craze.workspace.checkpoints.snapshots import Snapshotter, compare
from craze.workspace.checkpoints.store import CheckpointStore
from craze.workspace.checkpoints.tool_calls import CallSpan, CallTracker
from craze.workspace.checkpoints.unrecorded import UnrecordedWatch
from craze.workspace.git import Git
from craze.workspace.repository import Repository, real_path
from protocol.control.events import Event
from protocol.control.workspace import PATHS, DiffResult, PreviewRewind, Rewind, Rewound, ShowDiff
from protocol.times import format_time


class GitCheckpointer:
    """The `Checkpointer` for a git checkout. Its methods raise `Failure`."""

    def __init__(
        self, session_id: str, header: LogHeader, *, call_delay: float | None = None
    ) -> None:
        self._session_id, self._header = session_id, header
        self._root, self._store = Path(header.root), CheckpointStore(header.store)
        self._snapshotter = Snapshotter(self._store, self._root, session_dir(session_id))
        self._activity_folder = ActivityFolder(self._store, self._root, session_id)
        self._calls = CallTracker(self._root, self._root / header.inside, self._share, call_delay)
        self._log: CheckpointLog | None = None
        self._earlier_turns = 0
        self._activity: ActivityFile | None = None
        self._turn: OpenTurn | None = None
        """The open turn, if this process began it."""

    @classmethod
    def of(
        cls,
        session_id: str,
        repository: Repository | None,
        workspace: str,
        *,
        call_delay: float | None = None,
    ) -> "GitCheckpointer | None":
        """The checkpointer for a workspace, or None if that is in no repository.

        A checkout that has lost its `.git` keeps using the checkpoints that it had.
        """
        saved, inside_dir = saved_header(session_id), real_path(workspace)
        has_repository = saved and repository and repository.root.is_relative_to(saved.root)
        if saved and inside_dir.is_relative_to(saved.root) and not has_repository:
            header = saved
        elif repository:
            inside = str(inside_dir.relative_to(repository.root))
            header = LogHeader(root=str(repository.root), store=repository.key, inside=inside)
        else:
            return None
        return cls(session_id, header, call_delay=call_delay)

    @classmethod
    def saved(cls, session_id: str) -> "GitCheckpointer":
        """The checkpointer of a session that is not running. Raises `NoCheckpoints`."""
        if (header := read_checkpoint_log(session_id).header) is None:
            raise NoCheckpoints
        return cls(session_id, header)

    def on_event(self, event: Event) -> None:
        self._calls.on_event(event)

    async def begin(self, turn: int, prompt: str) -> CheckpointResult:
        self._abandon()  # The last turn is still open if recording its end timed out.
        async with self._opened() as log:
            await self._refuse_ignored_workspace(log)
            known = log.steps[-1].skipped if log.steps else ()
            found = [step.findings for step in log.steps if step.findings]
            self._calls.are_reported |= any(each.reports_calls for each in found)
            activity = ActivityFile(
                self._activity_folder, prompt, reports_calls=self._calls.are_reported
            )
            self._activity = activity
            self._calls.start_turn()
            snapshot = await self._snapshot_between_steps(log)
            unrecorded = self._snapshotter.unrecorded
            copies = [copy.path for each in found for copy in each.copies]
            watch = await trio.to_thread.run_sync(UnrecordedWatch, self._root, unrecorded, copies)
            head = await read_head(self._root)
            before = (s for s in log.steps if turn == 1 and s.turn == self._earlier_turns)
            earlier = sorted({c.path for s in before if not s.is_rewind for c in s.changes})
            turn += self._earlier_turns
            log.append(Began(turn=turn, prompt=row_text(prompt, 80), snapshot=snapshot))
            self._turn = OpenTurn(
                self._store, self._root, self._activity_folder, activity, snapshot, head, watch
            )
            return CheckpointResult(
                earlier_files=self._shown(earlier[:PATHS]),
                note=text.note_for_agent(log.unreported_rewinds, self._header.inside),
                notice=self._newly_skipped_notice(snapshot, known),
            )

    async def end(self, *, told: bool = False) -> CheckpointResult:
        if (turn := self._turn) is None:
            self._abandon()
            return CheckpointResult()
        async with self._opened() as log:
            snapshot = await self._snapshot(log, is_end=True)
            head = await read_head(self._root)
            changes, findings = await turn.examine(snapshot, head, self._calls)
            if findings.head_move:
                bases = await moved_bases(self._session_id, self._root, turn.head)
                findings = replace(findings, bases=bases)
            # A host that gave up on a stalled thread may have released its claim by now.
            await trio.lowlevel.checkpoint_if_cancelled()
            ended = Ended(snapshot=snapshot, changes=changes, told=told, findings=findings)
            log.append(
                replace(ended, head=head.commit if head else "", at=format_time(time.time()))
            )
            unsure = set(findings.unsure)
            own = [change for change in changes if change.path not in unsure]
            turn.activity.close(own, findings.unsure)
            self._turn = self._activity = None
            self._calls.end_turn()
            files = sorted({*(change.path for change in own), *findings.unrecorded})
            lost = (path for path in findings.unrecorded if path not in snapshot.skipped)
            notices = (
                self._newly_skipped_notice(snapshot, turn.before.skipped),
                text.unrecorded(self._shown(lost)),
                text.unsure(self._shown(findings.unsure)),
                lost_repository(self._session_id, self._root),
            )
            return CheckpointResult(
                turn=log.steps[-1].turn,
                files=self._shown(files[:PATHS]),
                more_files=max(0, len(files) - PATHS),
                notice="; ".join(filter(None, notices)),
            )

    async def rewind(self, call: Rewind) -> Rewound:
        self._abandon()
        async with self._opened() as log:
            present = await self._snapshot_between_steps(log)
            plan = await plan_rewind(self._header, log.steps, present, call)
            if plan.refusal:
                raise Failure(plan.refusal)
            if plan.changes or call.undo:
                await self._apply_rewind(log, plan, present, call)
            return plan.outcome(len(undo_stack(log.steps)))

    async def diff(self, call: ShowDiff) -> DiffResult:
        return await show_diff(self._session_id, call)

    async def preview(self, call: PreviewRewind) -> Rewound:
        return await preview_rewind(self._session_id, call)

    async def _apply_rewind(
        self, log: CheckpointLog, plan: RewindPlan, present: TreeSnapshot, call: Rewind
    ) -> None:
        """Restore the files, as a step in the log.

        The present state is logged before any file is touched, so even an interrupted rewind can be
        undone.
        """
        log.append(Began(turn=call.turn, rewind=True, snapshot=present))
        self._activity = activity = ActivityFile(self._activity_folder, "", reports_calls=True)
        paths = tuple(change.path for change in plan.changes)
        activity.add(CallSpan(number=0, start=activity.start, paths=paths))
        attributes = read_attributes(session_dir(self._session_id))
        left = await restore(self._store, self._root, self._header.inside, plan.changes, attributes)
        plan.leave(left, "blocked")
        activity.close(plan.changes)
        self._activity = None
        snapshot = await self._snapshot(log)
        stacking = _stacking(plan, call)
        log.append(Ended(snapshot=snapshot, changes=(*plan.changes,), stacking=stacking))

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[CheckpointLog]:
        """Yield the log, with the store locked against pruning.

        A failure abandons the open turn.
        """
        try:
            if self._log is None:
                self._log = await trio.to_thread.run_sync(read_checkpoint_log, self._session_id)
                self._earlier_turns = self._log.last_turn
            if self._log.header and self._log.header.store != self._header.store:
                raise Failure("the session's directory now belongs to another repository")
            with await self._store.lock_shared():
                yield self._log
        except OSError as error:
            self._abandon()
            raise Failure(f"cannot write a checkpoint: {os_error_text(error)}") from None
        except Failure:
            self._abandon()
            raise

    async def _snapshot(self, log: CheckpointLog, *, is_end: bool = False) -> TreeSnapshot:
        require_checkout(self._session_id, self._root)
        make_directories(session_dir(self._session_id))
        if log.header is None:
            log.append(self._header)
        snapshot = await self._snapshotter.snapshot(is_end=is_end)
        self._store.keep(self._session_id, snapshot.tree, snapshot.unrecorded)
        return snapshot

    async def _snapshot_between_steps(self, log: CheckpointLog) -> TreeSnapshot:
        """Take a snapshot. If a step was cut off, log its end, with whatever has changed by now."""
        snapshot = await self._snapshot(log)
        if log.open:
            changes, _ = await compare(self._store, log.open.snapshot, snapshot)
            log.append(Ended(snapshot=snapshot, changes=changes, unsure=True))
        return snapshot

    def _share(self, call: CallSpan) -> None:
        if self._activity:
            self._activity.add(call)

    def _abandon(self) -> None:
        """Give up the open turn. The next snapshot logs it as cut off."""
        if self._activity:
            self._activity.abandon()
            self._calls.end_turn()
        self._turn = self._activity = None

    async def _refuse_ignored_workspace(self, log: CheckpointLog) -> None:
        if not log.steps and self._header.inside != ".":
            status, *_ = await Git(self._root).attempt("check-ignore", "--", self._header.inside)
            if status == 0:
                raise Failure(f"the repository at {self._root} ignores this directory")

    def _newly_skipped_notice(self, snapshot: TreeSnapshot, known: Sequence[str]) -> str:
        return text.skipped(self._shown(p for p in snapshot.skipped if p not in known))

    def _shown(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(path_shown(path, self._header.inside) for path in paths)


def _stacking(plan: RewindPlan, call: Rewind) -> int:
    """The `Step.stacking` of a rewind.

    An undo that overwrote somebody's edit can itself be undone, or that edit would be lost. An undo
    that had to leave a path stays on the stack to be tried again, unless it was forced.
    """
    if not call.undo or (plan.overwrites and plan.changes):
        return 1
    return 0 if plan.left and not call.force else -1
