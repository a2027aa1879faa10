"""The shell and the editor that the user has chosen, and lending them the terminal."""

import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from craze.errors import Failure


def shell_program() -> str:
    return os.environ.get("SHELL") or "/bin/sh"


def editor_command() -> list[str]:
    """The editor and its arguments. Raises `Failure`."""
    try:
        return shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    except ValueError:
        raise Failure("could not run the editor: its command has an unclosed quote") from None


@contextmanager
def keep_foreground() -> Iterator[None]:
    """Take the terminal back after the block, if this process had it before.

    A shell that is killed does not hand it back, and the next use of it would stop this process.
    """
    had_it = False
    with suppress(OSError):
        had_it = os.tcgetpgrp(0) == os.getpgrp()
    try:
        yield
    finally:
        if had_it:
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
            with suppress(OSError):
                os.tcsetpgrp(0, os.getpgrp())
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
