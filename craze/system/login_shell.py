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
_OF_THAT_SHELL = ("_", "OLDPWD", "PS1", "PWD", "SHLVL")

log = logging.getLogger(__name__)


async def login_environment(base: Mapping[str, str]) -> dict[str, str]:
    """What the user's profile makes of `base`, or `base` itself if the shell does not say."""
    shell = base.get("SHELL") or _account_shell()
    # Many people export their keys in a file that only an interactive shell reads. Such a file
    # may also wait for a person, or start another program in the shell's place.
    for flags in (("-l", "-i"), ("-l",)):
        with trio.move_on_after(SHELL_SECONDS), suppress(OSError, ValueError):
            if found := await _ask([shell, *flags], base):
                return {name: value for name, value in found.items() if name not in _OF_THAT_SHELL}
        log.warning("`%s %s` gave no environment", shell, " ".join(flags))
    return dict(base)


async def _ask(shell: list[str], base: Mapping[str, str]) -> dict[str, str]:
    """Reads up to the marked line only: a profile may print, or leave a process on the pipe."""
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
