"""The `craze` program: it hands a quick command to the warm starter, or else runs it here.

Either way, most imports come after the signals are in hand, so an early Ctrl+C prints no traceback.
"""

import os
import sys

from craze.system.interpreter import restart_without_pythonpath

QUICK_COMMANDS = (
    *("new", "send", "type", "wait", "result", "cancel", "stop"),
    *("ps", "ls", "list", "asks", "answer", "logs", "info", "usage", "search", "events"),
    *("diff", "rewind", "fork", "sync", "land"),
    *("update", "status", "delete", "recover", "restore", "purge", "msg", "notify", "providers"),
)
"""The commands that the starter may run. None of them needs a controlling terminal."""


def main() -> int:
    restart_without_pythonpath()  # First, or a project's module could replace an import.
    mask = None
    if _is_quick(sys.argv[1:]):
        from craze.client.starter import run_in_starter

        mask = run_in_starter()
    from craze.cli.own_process import run_here

    return run_here(mask, wants_starter=mask is not None)


def _is_quick(words: list[str]) -> bool:
    """Whether the starter may run this. Only the shell's own child can read a terminal safely."""
    if not words or words[0] not in QUICK_COMMANDS or any("/dev/tty" in each for each in words):
        return False
    return not (os.isatty(0) and any(each.endswith(("-", "/stdin", "/0")) for each in words))
