"""Running craze's own Python code inside a project that has Python settings of its own.

`PYTHONPATH` and the other `PYTHON*` variables are meant for the project. They stay in the
environment, so that an agent has them, and craze's interpreter is told to ignore them.
"""

import os
import sys

_SAFE_FLAGS = "-EP"  # -E ignores the variables. -P keeps the working directory off the path.


def module_command(module: str) -> tuple[str, ...]:
    """The command that runs one of craze's modules as a program."""
    return sys.executable, _SAFE_FLAGS, "-m", module


def restart_without_pythonpath() -> None:
    """Replace this process with the same command under the safe flags, if it needs them.

    Editing `sys.path` would not do: an entry of the variable may also be the install's own.
    """
    if os.environ.get("PYTHONPATH") and not sys.flags.ignore_environment:
        os.execv(sys.executable, [sys.executable, _SAFE_FLAGS, *sys.orig_argv[1:]])
