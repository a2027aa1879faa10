"""A sandbox that is known to work, and the command lines that run in it. It fails closed."""

import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.attachments import attachments_dir
from craze.store.paths import runtime_bases
from craze.system.directories import make_directories, private_directory
from craze.system.environment import SANDBOX_VARIABLE
from craze.system.files import reason
from craze.system.terminal_text import row_text
from craze.workspace.sandbox import bubblewrap, seatbelt
from craze.workspace.sandbox.policy import Policy
from craze.workspace.sandbox.rules import expanded
from craze.workspace.sandbox.scratch import make_scratch
from protocol.frozen import frozen

BACKEND = seatbelt if sys.platform == "darwin" else bubblewrap
_PROBE_SECONDS = 60


@frozen
class Sandbox:
    policy: Policy
    program: str
    scratch: Path
    """What its processes share as /tmp."""

    def confine(self, argv: Sequence[str], *, without: Collection[str] = ()) -> list[str]:
        """The command line that runs `argv` in the sandbox, `without` these variables.

        They go before the backend starts, whose environment can be read from the inside.
        """
        unset = (word for name in ("SSH_AUTH_SOCK", *sorted(without)) for word in ("-u", name))
        walls = [self.program, *BACKEND.arguments(self.policy, self.scratch)]
        # Through `sh`, because `env` would take a program with `=` in its path for a variable.
        marked = [f"{SANDBOX_VARIABLE}=1", "/bin/sh", "-c", 'exec "$@"', "sandbox"]
        return ["/usr/bin/env", *unset, *marked, *walls, *argv]


def open_sandbox(policy: Policy, state: Sequence[str] = ()) -> Sandbox:
    """Make the folders that must be there to be mounted, and try it out. Raises `Failure`."""
    if (program := shutil.which(BACKEND.PROGRAM)) is None:
        raise Failure(f"the sandbox cannot be set up: {BACKEND.MISSING}")
    try:
        sandbox = Sandbox(policy, program, make_scratch())
    except OSError as error:
        raise Failure(f"the sandbox cannot be set up: no /tmp for it: {reason(error)}") from None
    folders = (expanded(path) for path in state if path.endswith("/"))
    for base in runtime_bases():  # A folder that appeared later would not be hidden.
        with suppress(Failure):
            private_directory(base)
    for folder in (attachments_dir(), *folders):
        with suppress(OSError):  # The agent then says what it cannot write.
            make_directories(folder)
    if fault := _fault_of(sandbox):
        raise Failure(f"the sandbox cannot be set up: {fault}")
    return sandbox


def _fault_of(sandbox: Sandbox) -> str:
    try:
        tried = subprocess.run(
            sandbox.confine(["/bin/sh", "-c", ":"]),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            timeout=_PROBE_SECONDS,
        )
    except OSError as error:
        return f"cannot run {sandbox.program}: {reason(error)}"
    except subprocess.TimeoutExpired:
        return f"{sandbox.program} did not answer"
    complaint = row_text(tried.stderr.decode("utf-8", "replace"), 300)
    return complaint or f"{sandbox.program} failed" if tried.returncode else ""
