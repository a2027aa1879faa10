"""How a tool call can end: with an outcome for the model, with an error, or dismissed."""

from craze.llm.api.messages import Image
from protocol.frozen import frozen


class ToolError(Exception):
    """The call failed. The text goes back to the model, and the turn goes on."""


class Dismissed(Exception):
    """The user cancelled the call's card, which cancels the turn too."""


@frozen
class ToolOutcome:
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    is_cut: bool = False
    """The tool has already kept `text` within the output limits."""
    stop_reason: str = ""
    """If set, the turn ends with it, and the step's later calls do not run."""
