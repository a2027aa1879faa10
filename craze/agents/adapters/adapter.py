"""`Adapter`: how to run a one-shot program and read its output, as JSON lines or plain text."""

from abc import ABC, abstractmethod
from codecs import getincrementaldecoder
from collections.abc import Sequence
from typing import ClassVar

from craze.agents.acp.tool_calls import ToolCalls
from craze.agents.permission_levels import PermissionLevel
from craze.agents.process import AgentProcess
from craze.agents.report_batch import ReportBatch
from craze.agents.usage import UsageMeter
from craze.system.terminal_text import strip_controls
from protocol import json_text
from protocol.control.events import TextEvent
from protocol.frozen import frozen


@frozen(kw_only=True)
class Invocation:
    """The prompt and the settings for one run of the program."""

    prompt: str
    level: PermissionLevel
    session_id: str = ""
    """The program's own id of the conversation to continue."""
    model: str = ""
    effort: str = ""


class Adapter(ABC):
    """Builds the command line for one turn, and turns the program's output into reports."""

    EFFORTS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, invocation: Invocation, reports: ReportBatch, meter: UsageMeter) -> None:
        self.invocation, self.reports, self.meter = invocation, reports, meter
        self.tools = ToolCalls(reports)
        self.session_id = invocation.session_id
        self.error = ""
        """A failure that the program has reported, whatever its exit status."""
        self.has_output = False

    @abstractmethod
    def arguments(self, configured: Sequence[str]) -> list[str]:
        """The command line after the program's name, given the arguments from the config."""

    @abstractmethod
    async def read(self, program: AgentProcess) -> bool:
        """Read once, add the reports for that, and say whether there may be more."""

    @property
    def input(self) -> str:
        """The text to write to the program's stdin."""
        return self.invocation.prompt

    def add_text(self, text: str) -> None:
        if text:
            self.has_output = True
            self.reports.stream(TextEvent, text)


class JsonLinesAdapter(Adapter):
    """For a program that prints one JSON object to a line. Unknown types are ignored."""

    @abstractmethod
    def on_message(self, message: object) -> None: ...

    async def read(self, program: AgentProcess) -> bool:
        lines, more = await program.read_lines()
        for line in lines:
            self._on_line(line)
        return more

    def _on_line(self, line: bytes) -> None:
        try:
            message = json_text.loads(line)
        except ValueError:
            text = strip_controls(line[:512].decode("utf-8", "ignore"))
            self.reports.log("agent_noise", f"not JSON, ignored: {text}")
        else:
            self.on_message(message)


def option(name: str, value: str) -> list[str]:
    """Give an option as one word, so that a value with a leading dash stays a value."""
    return [f"{name}={value}"] if value else []


PLACEHOLDER = "{prompt}"


class TextAdapter(Adapter):
    """For a plain command: the prompt is one argument, and all that it prints is the reply."""

    def __init__(self, invocation: Invocation, reports: ReportBatch, meter: UsageMeter) -> None:
        super().__init__(invocation, reports, meter)
        self._decoder = getincrementaldecoder("utf-8")("replace")

    @property
    def input(self) -> str:
        return ""

    def arguments(self, configured: Sequence[str]) -> list[str]:
        """Put the prompt in. A leading space keeps one like `--delete` from being an option."""
        prompt, words = self.invocation.prompt, list(configured)
        at = words.index(PLACEHOLDER) if PLACEHOLDER in words else len(words)
        words[at : at + 1] = [f" {prompt}" if prompt.startswith("-") else prompt]
        return words

    async def read(self, program: AgentProcess) -> bool:
        data = await program.read()
        self.add_text(self._decoder.decode(data, final=not data))
        return bool(data)
