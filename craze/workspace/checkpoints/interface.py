"""The interface through which a session uses checkpoints. It imports none of their code."""

from typing import Protocol

from protocol.control.events import Event
from protocol.control.workspace import DiffResult, PreviewRewind, Rewind, Rewound, ShowDiff
from protocol.frozen import frozen


@frozen(kw_only=True)
class CheckpointResult:
    turn: int = 0
    """The number of the turn that ended. Numbers continue across loads."""
    files: tuple[str, ...] | None = None
    """The paths that the turn changed, relative to the workspace. None if unknown."""
    more_files: int = 0
    """How many more paths changed than `files` has room for."""
    earlier_files: tuple[str, ...] = ()
    """At the beginning of a run's first turn: the paths that the turn before it changed."""
    note: str = ""
    """Text for the agent, to send with the prompt of the turn that begins."""
    notice: str = ""
    """Text to show to the user."""


UNRECORDED = CheckpointResult()


class Checkpointer(Protocol):
    """Records one session's turns. Each method except `on_event` raises `Failure`."""

    def on_event(self, event: Event) -> None:
        """Receive an event as it happens. The times of tool calls show who made a change."""

    async def begin(self, turn: int, prompt: str) -> CheckpointResult:
        """Record the files before a turn, or a later round of it. `turn` counts within this run."""

    async def end(self, *, told: bool = False) -> CheckpointResult:
        """Record the files after the turn. `told` says that `begin`'s note reached the agent."""

    async def rewind(self, call: Rewind) -> Rewound: ...

    async def diff(self, call: ShowDiff) -> DiffResult:
        """Show what the turns changed. Like `preview`, it may run during another method's call."""

    async def preview(self, call: PreviewRewind) -> Rewound: ...
