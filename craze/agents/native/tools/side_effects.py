"""What tools leave for the transcript, besides their results."""

from dataclasses import dataclass, field

from craze.agents.native.transcript.entries import Launched, ModelUsage
from protocol.control.tools import Todo


@dataclass
class SideEffects:
    """The lists are emptied by each step that is saved."""

    todos: tuple[Todo, ...] = ()
    launched: list[Launched] = field(default_factory=list)
    delivered: list[str] = field(default_factory=list)
    child_usage: list[ModelUsage] = field(default_factory=list)
