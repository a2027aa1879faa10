"""The flags that `task`, `doc`, `memory` and `integration` share, and how their answers print."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from cyclopts import Parameter

from craze.cli.output.json_lines import json_line
from craze.errors import UsageError
from craze.forge.profiles import DEFAULT_NAME
from craze.runner.forge_tools.client import send_request
from craze.runner.forge_tools.requests import TEXT_BYTES, ForgeRequest
from craze.system.files import os_errors_as, strict_text
from craze.system.stdio import read_all, write_stdout
from craze.system.terminal_text import strip_controls

A = TypeVar("A")
ProfileName = Annotated[str, Parameter(help="The profile (default: default).", metavar="NAME")]
Title = Annotated[str, Parameter(help="One line.", metavar="TEXT")]
TEXT = Parameter(
    help="Markdown, or - to read it from stdin.", metavar="TEXT", allow_leading_hyphen=True
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ForgeFlags:
    json: Annotated[bool, Parameter(help="Print the answer as JSON.")] = False
    name: ProfileName = DEFAULT_NAME

    async def show(
        self, request: ForgeRequest[A], answer: type[A], plain: Callable[[A], str]
    ) -> None:
        """Send a request, and print its answer as JSON or as `plain` words it."""
        answered = await send_request(request, answer, self.name)
        await write_stdout(json_line(answered) if self.json else strip_controls(plain(answered)))


NO_FORGE_FLAGS = ForgeFlags()


async def text_of(given: str) -> str:
    """Return a flag's text, or read stdin if the text is `-`."""
    if given != "-":
        return given
    with os_errors_as("cannot read stdin"):
        data = await read_all(limit=TEXT_BYTES)
    if (text := strict_text(data)) is None:
        raise UsageError("stdin is not UTF-8 text")
    return text
