"""Running a command in this process: its signals, its standard streams and its exit."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable

from craze.cli.command_table import COMMANDS, DEFAULT, FORGE_COMMANDS

_CANCELLED = 3


def run_here(
    mask: Iterable[int] | None,
    leave: Callable[[int], object] = os._exit,
    *,
    wants_starter: bool = False,
) -> int:
    """Run the command line, and return its exit code. `leave` ends the process.

    A caller that has blocked all signals passes the `mask` to restore once they are handled.
    """
    words = sys.argv[1:]
    name = words[0] if words and words[0] in COMMANDS else ""
    command = COMMANDS.get(name, DEFAULT)
    prefix = f"craze {name}".strip()
    ending = [signal.SIGINT, *((signal.SIGTERM, signal.SIGHUP) if command.holds_signals else ())]
    handled = [number for number in ending if signal.getsignal(number) is not signal.SIG_IGN]
    is_waiting = command.holds_signals and "--wait" in words

    def leave_at_once(*_: object) -> None:
        # An import could swallow an exception, and nothing has started that needs clean-up.
        try:
            os.write(2, f"{prefix}: interrupted\n".encode())
        finally:
            leave(_CANCELLED if is_waiting else command.interrupt_exit)

    def on_running() -> None:
        gc.freeze()
        gc.enable()
        if handled and not command.holds_signals:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def on_finished() -> None:
        for number in handled:
            signal.signal(number, signal.SIG_IGN)

    for number in handled:
        signal.signal(number, leave_at_once)
    if mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    code = 1  # A crash leaves it so.
    atexit.register(lambda: _skip_teardown(code, leave))  # Registered first, so it runs last.
    _open_standard_streams()
    gc.set_threshold(20_000)
    gc.disable()  # Imports make many objects and no garbage.
    from craze.cli.run_command import run_to_exit_code
    from craze.system.environment import FORGE_TOKEN_VARIABLE

    if name not in FORGE_COMMANDS:  # So no shell, editor, ssh or notifier inherits it.
        os.environ.pop(FORGE_TOKEN_VARIABLE, None)
    if wants_starter:
        from craze.client.detached_process import start_starter

        start_starter(os.environ)
    return (code := run_to_exit_code(words, command, prefix, on_running, on_finished))


def _skip_teardown(code: int, leave: Callable[[int], object]) -> None:
    """Exit without tearing the modules down, which would add 20 ms to every command."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        leave(code)


def _open_standard_streams() -> None:
    """Point each closed standard stream at /dev/null.

    Otherwise the next file to be opened would get its descriptor, and output would go into that
    file.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
        stream = os.fdopen(descriptor, "w" if descriptor else "r", closefd=False)
        setattr(sys, ("stdin", "stdout", "stderr")[descriptor], stream)
    os.close(descriptor)
