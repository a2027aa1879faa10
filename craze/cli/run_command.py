"""The one place where a command is run, and where what it raises becomes a line and a code."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from craze.cli.command_table import CommandEntry
from craze.cli.parser import parse
from craze.cli.stderr import say
from craze.errors import Failure, UsageError


def run_to_exit_code(
    words: Sequence[str],
    command: CommandEntry,
    prefix: str,
    on_running: Callable[[], None],
    on_finished: Callable[[], None],
) -> int:
    """`on_running` is called once the imports are done. A bug of craze's keeps its traceback."""
    try:
        try:
            call, prefix = parse(words)
            code = _run(call, on_running)
            sys.stdout.flush()
        finally:
            on_finished()
    except BaseException as error:
        if (outcome := explain(error, command)) is None:
            raise
        line, code = outcome
        _abandon_stdout()
        say(line, (isinstance(error, UsageError) and error.prefix) or prefix)
    return code


def explain(error: BaseException, command: CommandEntry) -> tuple[str, int] | None:
    """The line and the exit code for `error`, or None if any part of it is a bug."""
    outcomes = [_explain_one(leaf, command) for leaf in _leaves(error)]
    return None if None in outcomes else outcomes[0]


def _run(call: Callable[[], object], on_running: Callable[[], None]) -> int:
    if inspect.iscoroutinefunction(call):
        import trio

        call = partial(trio.run, call)
    on_running()
    result = call()
    return result if isinstance(result, int) else 0


def _explain_one(error: BaseException, command: CommandEntry) -> tuple[str, int] | None:
    # Python 3.11 wraps what is raised while a class is being made.
    if isinstance(error, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt):
        return "interrupted", command.interrupt_exit
    if isinstance(error, UsageError):
        return str(error), command.usage_exit
    if isinstance(error, Failure):
        return str(error), error.exit_code
    if isinstance(error, BrokenPipeError):
        return "its reader went away (stdout closed)", 1
    if isinstance(error, OSError):
        from craze.system.files import os_error_text

        return f"{error.filename}: {os_error_text(error)}" if error.filename else os_error_text(
            error
        ), 1
    from protocol.control.errors import Refusal

    return (str(error), 1) if isinstance(error, Refusal) else None


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def _abandon_stdout() -> None:
    """Python flushes once more on its way out, and would complain aloud if that failed."""
    with suppress(OSError):
        sys.stdout.flush()
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
