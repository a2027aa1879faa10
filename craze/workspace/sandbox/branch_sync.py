"""Syncing a sandboxed worktree's branch with the real repository before and after each turn."""

from dataclasses import replace

from craze.errors import Failure
from craze.workspace.checkpoints.interface import UNRECORDED, Checkpointer, CheckpointResult
from craze.workspace.sandbox.confinement import Sandbox
from protocol.control.events import Event
from protocol.control.workspace import DiffResult, PreviewRewind, Rewind, Rewound, ShowDiff


class BranchSyncCheckpointer:
    """A `Checkpointer` that syncs the branch first, and then calls the real one, if there is one.

    A turn's end is announced only after it is recorded, so a client that sees the end also finds
    the turn's commits.
    """

    def __init__(self, sandbox: Sandbox, checkpoints: Checkpointer | None) -> None:
        self._sandbox, self._checkpoints = sandbox, checkpoints

    def on_event(self, event: Event) -> None:
        if self._checkpoints:
            self._checkpoints.on_event(event)

    async def begin(self, turn: int, prompt: str) -> CheckpointResult:
        trouble = await self._sync()
        recorded = await self._checkpoints.begin(turn, prompt) if self._checkpoints else UNRECORDED
        return self._with_notices(recorded, trouble)

    async def end(self, *, told: bool = False) -> CheckpointResult:
        trouble = await self._sync()
        recorded = await self._checkpoints.end(told=told) if self._checkpoints else UNRECORDED
        return self._with_notices(recorded, trouble)

    async def rewind(self, call: Rewind) -> Rewound:
        return await self._require_checkpoints().rewind(call)

    async def diff(self, call: ShowDiff) -> DiffResult:
        return await self._require_checkpoints().diff(call)

    async def preview(self, call: PreviewRewind) -> Rewound:
        return await self._require_checkpoints().preview(call)

    def _require_checkpoints(self) -> Checkpointer:
        if self._checkpoints is None:
            raise Failure("this session keeps no checkpoints")
        return self._checkpoints

    async def _sync(self) -> str:
        """Sync, and return why that failed, if it did. The next turn then tries again."""
        try:
            await self._sandbox.sync_branch()
        except Failure as failure:
            return str(failure)
        return ""

    def _with_notices(self, recorded: CheckpointResult, trouble: str) -> CheckpointResult:
        notices = (trouble or self._sandbox.take_branch_notice(), recorded.notice)
        return replace(recorded, notice="; ".join(filter(None, notices)))
