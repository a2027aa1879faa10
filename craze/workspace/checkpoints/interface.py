"""All that a session knows of checkpoints. It costs nothing to import."""

from typing import Protocol

from protocol.control.events import Event
from protocol.control.workspace import DiffResult, PreviewRewind, Rewind, Rewound, ShowDiff
from protocol.frozen import frozen


@frozen(kw_only=True)
class CheckpointResult:
    turn: int = 0
    """The number of the turn that ended, which counts on across loads."""
    files: tuple[str, ...] | None = None
    """What that turn changed, from the workspace."""
    more_files: int = 0
    """How many more there are than `files` has room for."""
    note: str = ""
    """For the agent, with the prompt of the turn that begins."""
    notice: str = ""
    """For the user."""


UNRECORDED = CheckpointResult()


class Checkpointer(Protocol):
    """Each method but `hear` raises `Failure`."""

    def on_event(self, event: Event) -> None:
        """Take an event as it happens. The times of tool calls tell whose a change is."""

    async def begin(self, turn: int, prompt: str) -> CheckpointResult:
        """Record the files before this run's turn `turn`, or before a later part of it."""

    async def end(self, *, told: bool = False) -> CheckpointResult:
        """Record them after it, if it was begun. `told` says that the note went with it."""

    async def rewind(self, call: Rewind) -> Rewound: ...

    async def diff(self, call: ShowDiff) -> DiffResult:
        """This and `preview` may be called while another is at work."""

    async def preview(self, call: PreviewRewind) -> Rewound: ...
