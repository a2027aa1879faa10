"""What `land`, `sync` and `pr` share: the commit message, the output and the exit code."""

from typing import Annotated

from cyclopts import Parameter

from craze.cli.output.json_lines import json_line
from craze.cli.stderr import say, say_line
from craze.errors import Failure, UsageError
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.tasks.session_work import WorkResult

NOT_DONE = 3
_SHOWN_OUTPUT_LINES = 20

Message = Annotated[
    str | None,
    Parameter(
        name=["--message", "-m"], help="The commit message (default: the title).", metavar="TEXT"
    ),
]


class Interrupted(Failure):
    exit_code = NOT_DONE

    def __init__(self) -> None:
        super().__init__("interrupted; run it again to go on from here")


def checked_message(message: str | None) -> str:
    if message is not None and not message.strip():
        raise UsageError("-m needs a message")
    return message or ""


async def print_work_result(result: WorkResult, *, json: bool) -> int:
    """Print how the work ended, and return the exit code."""
    if json:
        await write_stdout(json_line(result))
    else:
        say_output(result.output)
        for note in result.notes:
            say(note, result.short)
        await write_stdout(row_text(result.line, 1000) + "\n")
    return NOT_DONE if result.reason else 0


def say_output(output: str) -> None:
    for line in output.splitlines()[-_SHOWN_OUTPUT_LINES:]:
        say_line(f"  {line}")
