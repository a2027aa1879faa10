"""The `craze` program: it sets up signals and the standard streams, and runs one command.

Most imports come after the signal handlers, so that an early Ctrl+C prints no traceback.
"""

import atexit
import gc
import os
import sys

from craze.system.interpreter import restart_without_pythonpath

_CANCELLED = 3


def main() -> int:
    restart_without_pythonpath()  # First, or a project's module could replace an import.
    import signal

    from craze.cli.command_table import COMMANDS, DEFAULT, FORGE_COMMANDS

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
            os._exit(_CANCELLED if is_waiting else command.interrupt_exit)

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
    outcome: list[int] = []
    atexit.register(_skip_teardown, outcome)  # Registered first, so it runs last.
    _open_standard_streams()
    gc.set_threshold(20_000)
    gc.disable()  # Imports make many objects and no garbage.
    from craze.cli.run_command import run_to_exit_code
    from craze.system.environment import FORGE_TOKEN_VARIABLE

    if name not in FORGE_COMMANDS:  # So no shell, editor, ssh or notifier inherits it.
        os.environ.pop(FORGE_TOKEN_VARIABLE, None)
    outcome.append(run_to_exit_code(words, command, prefix, on_running, on_finished))
    return outcome[0]


def _skip_teardown(outcome: list[int]) -> None:
    """Exit without tearing the modules down, which would add 20 ms to every command.

    After a crash `outcome` is empty, and Python exits as usual.
    """
    if outcome:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(outcome[0])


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
