"""The requests that the host answers without the session: diffs, rewind previews and checks."""

from craze.errors import Failure
from craze.system.redaction import NO_KEYS, Redactor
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
    checkpointer: Checkpointer | None = None
    redactor: Redactor = NO_KEYS

    async def serve(
        self, call: ShowDiff | PreviewRewind | RunCheck
    ) -> DiffResult | Rewound | Checked:
        """Raises `Refusal`."""
        try:
            if isinstance(call, RunCheck):
                if self.checks is None:
                    raise Refusal("unsupported", "this session runs no checks")
                return self.redactor.within(await self.checks.run(call.command))
            if self.checkpointer is None:
                raise Refusal("checkpoints_unsupported", "this session keeps no checkpoints")
            if isinstance(call, PreviewRewind):
                return await self.checkpointer.preview(call)
            return await self.checkpointer.diff(call)
        except Failure as failure:
            raise Refusal("failed", str(failure)) from None
