"""The requests about a session's files that need nothing of the session: diffs and checks."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from craze.errors import Failure
from craze.system.child import GroupWatcher
from craze.workspace.recording import Recording
from craze.workspace.shell import run_shell
from protocol.control.errors import Refusal
from protocol.control.workspace import Checked, DiffResult, RunCheck, ShowDiff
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

    async def serve(self, call: ShowDiff | RunCheck) -> DiffResult | Checked:
        try:
            if isinstance(call, RunCheck):
                return await self._check(call.command)
            if self.recording is None:
                raise Refusal("checkpoints_unsupported", "this session keeps no checkpoints")
            return await self.recording.diff(call)
        except Failure as failure:
            raise Refusal("failed", str(failure)) from None

    async def _check(self, command: str) -> Checked:
        ran = await run_shell(command, self.workspace, confine=self._confine, watcher=self.groups)
        return Checked(ran.exit_code, ran.output)

    def _confine(self, argv: Sequence[str]) -> list[str]:
        """Nor does that code get the keys that native's tools are kept from."""
        if self.sandbox is None:
            return list(argv)
        from craze.agents.native.models.providers import current_providers

        return self.sandbox.confine(argv, without=current_providers().key_variables)
