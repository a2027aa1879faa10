"""The environment that the user has in a fresh terminal, read from their login shell."""

import json
import logging
import os
import pwd
import shlex
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

import trio

from craze.system.child import open_group
from protocol.lines import LineSplitter
from protocol.text import MIB

SHELL_SECONDS = 5.0
_MARK = "craze-environment:"
_PRINT = f'import json, os; print(); print("{_MARK}" + json.dumps(dict(os.environ)))'
_SHELL_OWN_VARIABLES = ("_", "OLDPWD", "PS1", "PWD", "SHLVL")

log = logging.getLogger(__name__)


async def login_environment(base: Mapping[str, str]) -> dict[str, str]:
    """Run the user's login shell on `base`, and return the environment that it ends up with.

    If the shell does not answer, `base` is returned.
    """
    shell = base.get("SHELL") or _account_shell()
    # Many people export their keys in a file that only an interactive shell reads. Such a file
    # may also wait for a person, or start another program in the shell's place.
    for flags in (("-l", "-i"), ("-l",)):
        with trio.move_on_after(SHELL_SECONDS), suppress(OSError, ValueError):
            if found := await _read_environment([shell, *flags], base):
                return {
                    name: value for name, value in found.items() if name not in _SHELL_OWN_VARIABLES
                }
        log.warning("`%s %s` gave no environment", shell, " ".join(flags))
    return dict(base)


async def _read_environment(shell: list[str], base: Mapping[str, str]) -> dict[str, str]:
    """Have `shell` print its environment.

    Only the marked line is read: a profile may print other things, or leave a process that keeps
    the pipe open.
    """
    argv = [*shell, "-c", shlex.join([sys.executable, "-IS", "-c", _PRINT])]
    lines, mark = LineSplitter(4 * MIB), _MARK.encode()
    async with open_group(argv, env=base, stdout=subprocess.PIPE, grace=0.2) as process:
        assert process.stdout
        async for data in process.stdout:
            for line in lines.feed(data):
                if isinstance(line, bytes) and line.startswith(mark):
                    return dict(json.loads(line.removeprefix(mark)))
    return {}


def _account_shell() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    return "/bin/sh"
