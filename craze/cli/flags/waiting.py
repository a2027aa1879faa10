"""The flags of the commands that send a prompt or wait for its result."""

import math
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from craze.errors import UsageError
from craze.system.units import parse_duration
from protocol.control.results import CHECK_CHARS, CHECK_ROUNDS, MOST_CHECK_ROUNDS, Check

SessionId = Annotated[str, Parameter(name="ID", help="A session's id, as `craze ps` shows it.")]
Words = Annotated[str, Parameter(name="PROMPT", help="The prompt's words.")]
Wait = Annotated[bool, Parameter(help="Follow the prompt to its end, and print its result.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PromptFlags:
    prompt_file: Annotated[
        str | None,
        Parameter(
            help="Read the prompt from a file, or from stdin for -.",
            metavar="FILE",
            allow_leading_hyphen=True,
        ),
    ] = None
    remove_prompt_file: Annotated[bool, Parameter(help="Delete that file once read.")] = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ResultFlags:
    timeout: Annotated[
        str | None, Parameter(help="Stop waiting after this long, such as 9m.", metavar="D")
    ] = None
    max_message: Annotated[
        int | None, Parameter(help="Print at most this many characters of the reply.", metavar="N")
    ] = None
    json: Annotated[bool, Parameter(help="Print one line of JSON.")] = False

    def seconds(self) -> float:
        """Return how long to wait. `--timeout 0` means no limit, as does leaving it out."""
        try:
            return parse_duration("0" if self.timeout is None else self.timeout) or math.inf
        except ValueError as error:
            raise UsageError(f"--timeout {error}") from None

    def characters(self) -> int | None:
        """Return how much of the reply to print, or None for all of it. 0 means all too."""
        if self.max_message is not None and self.max_message < 0:
            raise UsageError("--max-message must not be negative")
        return self.max_message or None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CheckFlags:
    check: Annotated[
        str | None, Parameter(help="A shell command that must pass after the turn.", metavar="CMD")
    ] = None
    check_rounds: Annotated[
        int | None, Parameter(help="How many tries the agent gets at it (default: 3).", metavar="N")
    ] = None

    def wanted(self) -> Check | None:
        """Return the check that the flags ask for, if any. Raises `UsageError`."""
        if self.check is None:
            if self.check_rounds is not None:
                raise UsageError("--check-rounds needs --check")
            return None
        command = self.check.strip()
        if not (0 < len(command) <= CHECK_CHARS and command.isprintable()):
            raise UsageError(f"--check needs a command: one line of up to {CHECK_CHARS} characters")
        if self.check_rounds is not None and not 1 <= self.check_rounds <= MOST_CHECK_ROUNDS:
            raise UsageError(f"--check-rounds must be from 1 to {MOST_CHECK_ROUNDS}")
        return Check(command, self.check_rounds or CHECK_ROUNDS)


NO_PROMPT_FLAGS, NO_RESULT_FLAGS, NO_CHECK_FLAGS = PromptFlags(), ResultFlags(), CheckFlags()
