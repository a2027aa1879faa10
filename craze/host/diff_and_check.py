"""The requests about files that need nothing of the session: diffs, previews and checks."""

from craze.errors import Failure
from craze.workspace.checkpoints.interface import Checkpointer
from craze.workspace.checks import Checks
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


@frozen
class DiffAndCheck:
    checks: Checks | None = None
    recording: Checkpointer | None = None
    are_sandboxed: bool = False

    async def serve(
        self, call: ShowDiff | PreviewRewind | RunCheck
    ) -> DiffResult | Rewound | Checked:
        try:
            if isinstance(call, RunCheck):
                if self.checks is None:
                    raise Refusal("unsupported", "this session runs no checks")
                return await self.checks.run(call.command)
            if self.recording is None:
                raise Refusal("checkpoints_unsupported", "this session keeps no checkpoints")
            if isinstance(call, PreviewRewind):
                return await self.recording.preview(call)
            return await self.recording.diff(call)
        except Failure as failure:
            raise Refusal("failed", str(failure)) from None
