"""The requests about files that need nothing of the session: diffs, previews and checks."""

from pathlib import Path
from typing import TYPE_CHECKING

from craze.errors import Failure
from craze.system.child import GroupWatcher
from craze.workspace.recording import Recording
from craze.workspace.shell import run_shell
from protocol.control.errors import Refusal
from protocol.control.workspace import (
    Checked,
    DiffResult,
    PreviewRewind,
    Rewound,
    RunCheck,
    ShowDiff,
)
from protocol.frozen import frozen

if TYPE_CHECKING:
    from craze.workspace.sandbox.confinement import Sandbox


@frozen
class Files:
    workspace: Path
    recording: Recording | None = None
    sandbox: "Sandbox | None" = None
    """A check runs code that the agent wrote, so it gets the agent's sandbox."""
    groups: GroupWatcher | None = None

    async def serve(
        self, call: ShowDiff | PreviewRewind | RunCheck
    ) -> DiffResult | Rewound | Checked:
        try:
            if isinstance(call, RunCheck):
                return await self._check(call.command)
            if self.recording is None:
                raise Refusal("checkpoints_unsupported", "this session keeps no checkpoints")
            if isinstance(call, PreviewRewind):
                return await self.recording.preview(call)
            return await self.recording.diff(call)
        except Failure as failure:
            raise Refusal("failed", str(failure)) from None

    async def _check(self, command: str) -> Checked:
        """The command sees the branch as it is outside, and what it commits comes out."""
        if self.sandbox:
            await self.sandbox.sync_branch()
        confine = self.sandbox.confine if self.sandbox else list
        ran = await run_shell(command, self.workspace, confine=confine, watcher=self.groups)
        if self.sandbox:
            await self.sandbox.sync_branch()
        return Checked(ran.exit_code, ran.output)
