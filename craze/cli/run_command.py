"""Runs a command, and turns what it raises into one line on stderr and an exit code."""

import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from craze.cli.command_table import LISTINGS, VERDICTS, CommandEntry
from craze.cli.parser import HELP_FLAGS, VERSION_FLAGS, parse
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from craze.system.files import os_error_text
from protocol.errors import ExpectedError

_READER_GONE = "its reader went away (stdout closed)"


def run_to_exit_code(
    words: Sequence[str],
    command: CommandEntry,
    prefix: str,
    on_running: Callable[[], None],
    on_finished: Callable[[], None],
) -> int:
    """Parse and run a command line. A bug in craze is raised, and keeps its traceback.

    `on_running` is called once the imports are done, and `on_finished` when the command has ended.
    """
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
        if line == _READER_GONE and (quiet := _quiet_exit(words)) is not None:
            return quiet
        say(line, (isinstance(error, UsageError) and error.prefix) or prefix)
    return code


def _quiet_exit(words: Sequence[str]) -> int | None:
    """The exit code of a command whose reader has gone, unless it must say so."""
    if not words:
        return None
    if words[0] in LISTINGS or ("--" not in words and words[-1] in (*HELP_FLAGS, *VERSION_FLAGS)):
        return 0
    return 128 + signal.SIGPIPE if words[0] in VERDICTS else None


def explain(error: BaseException, command: CommandEntry) -> tuple[str, int] | None:
    """Return the line and the exit code for `error`, or None if any part of it is a bug."""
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
    # Rich, which prints the help, turns a broken pipe into an exit.
    if isinstance(error.__context__ if isinstance(error, SystemExit) else error, BrokenPipeError):
        return _READER_GONE, 1
    if isinstance(error, OSError):
        text = os_error_text(error)
        return (f"{error.filename}: {text}" if error.filename else text), 1
    return (str(error), 1) if isinstance(error, ExpectedError) else None


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def _abandon_stdout() -> None:
    """Point stdout at /dev/null if it cannot be flushed.

    Python flushes it again at exit, and would print an error of its own.
    """
    with suppress(OSError):
        sys.stdout.flush()
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
