"""The `craze` program. It imports next to nothing before it can answer Ctrl+C."""

import gc
import os
import signal
import sys

from craze.cli.commands import COMMANDS, DEFAULT


def main() -> int:
    words = sys.argv[1:]
    name = words[0] if words and words[0] in COMMANDS else ""
    command = COMMANDS.get(name, DEFAULT)
    prefix = f"craze {name}".strip()
    hears_ctrl_c = signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def leave_at_once(*_: object) -> None:
        # Nothing has been started yet, and an import can swallow or disguise an exception.
        os.write(2, f"{prefix}: interrupted\n".encode())
        os._exit(command.interrupt_exit)

    def on_running() -> None:
        if hears_ctrl_c:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    if hears_ctrl_c:
        signal.signal(signal.SIGINT, leave_at_once)
    _open_standard_streams()
    gc.set_threshold(20_000)  # Imports make many objects and no garbage.
    from craze.cli.edge import run_to_exit_code

    code = run_to_exit_code(words, command, prefix, on_running)
    gc.freeze()  # Spares the interpreter a last walk over them.
    return code


def _open_standard_streams() -> None:
    """A closed one would be given to the next file that is opened, and then written to."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
        stream = os.fdopen(descriptor, "w" if descriptor else "r", closefd=False)
        setattr(sys, ("stdin", "stdout", "stderr")[descriptor], stream)
    os.close(descriptor)
