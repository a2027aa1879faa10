"""The shell and the editor that the user has chosen in the environment."""

import os
import shlex

from craze.errors import Failure


def shell_program() -> str:
    return os.environ.get("SHELL") or "/bin/sh"


def editor_command() -> list[str]:
    """The editor and its arguments. Raises `Failure`."""
    try:
        return shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "") or ["vi"]
    except ValueError:
        raise Failure("could not run the editor: its command has an unclosed quote") from None
