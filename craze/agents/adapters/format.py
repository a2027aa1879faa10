"""What a one-shot program's adapter must say: its arguments, and the meaning of its output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from craze.agents.acp.tool_calls import ToolCalls
from craze.agents.permission_levels import Boundary
from craze.agents.process import Program
from craze.agents.report_batch import ReportBatch
from craze.agents.usage import UsageMeter
from craze.system.terminal_text import strip_controls
from protocol import json_text
from protocol.control.events import TextEvent
from protocol.frozen import frozen


@frozen(kw_only=True)
class Invocation:
    prompt: str
    boundary: Boundary
    session_id: str = ""
    """The program's own id of the conversation to continue."""
    model: str = ""
    effort: str = ""


class Format(ABC):
    """One turn."""

    EFFORTS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, call: Invocation, outbox: ReportBatch, meter: UsageMeter) -> None:
        self.call, self.outbox, self.meter = call, outbox, meter
        self.tools = ToolCalls(outbox)
        self.session_id = call.session_id
        self.error = ""
        """A failure that the program has reported, whatever its exit status."""
        self.has_output = False

    @abstractmethod
    def arguments(self, configured: Sequence[str]) -> list[str]:
        """All that follows the program's name."""

    @abstractmethod
    async def read(self, program: Program) -> bool:
        """Report what one read brings, and say whether there may be more."""

    @property
    def input(self) -> str:
        return self.call.prompt

    def say(self, text: str) -> None:
        if text:
            self.has_output = True
            self.outbox.stream(TextEvent, text)


class JsonLines(Format):
    """One JSON object to a line. Unknown types are ignored."""

    @abstractmethod
    def take(self, message: object) -> None: ...

    async def read(self, program: Program) -> bool:
        lines, more = await program.read_lines()
        for line in lines:
            self._take_line(line)
        return more

    def _take_line(self, line: bytes) -> None:
        try:
            message = json_text.loads(line)
        except ValueError:
            text = strip_controls(line[:512].decode("utf-8", "ignore"))
            self.outbox.log("agent_noise", f"not JSON, ignored: {text}")
        else:
            self.take(message)


def option(name: str, value: str) -> list[str]:
    """One word, so that a value which begins with a dash is still a value."""
    return [f"{name}={value}"] if value else []
