"""A plain command: the prompt is one argument, and all that it prints is the reply."""

from codecs import getincrementaldecoder
from collections.abc import Sequence

from craze.agents.adapters.format import Format, Invocation
from craze.agents.process import Program
from craze.agents.report_batch import ReportBatch
from craze.agents.usage import UsageMeter

PLACEHOLDER = "{prompt}"


class Text(Format):
    def __init__(self, call: Invocation, outbox: ReportBatch, meter: UsageMeter) -> None:
        super().__init__(call, outbox, meter)
        self._decoder = getincrementaldecoder("utf-8")("replace")

    @property
    def input(self) -> str:
        return ""

    def arguments(self, configured: Sequence[str]) -> list[str]:
        """A leading space keeps a prompt such as `--delete` from being read as an option."""
        prompt, words = self.call.prompt, list(configured)
        place = words.index(PLACEHOLDER) if PLACEHOLDER in words else len(words)
        words[place : place + 1] = [f" {prompt}" if prompt.startswith("-") else prompt]
        return words

    async def read(self, program: Program) -> bool:
        data = await program.read()
        self.say(self._decoder.decode(data, final=not data))
        return bool(data)
