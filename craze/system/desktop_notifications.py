"""Showing a desktop notification.

Its text is passed as arguments or variables, never inside a script, so it cannot run as code.
"""

import os
import shutil
import sys
from collections.abc import Sequence
from typing import Literal, TypeAlias

import trio

from craze.errors import Failure
from craze.system.child import describe_exit, open_group
from craze.system.files import os_errors_as
from protocol.frozen import frozen

Priority: TypeAlias = Literal["low", "normal", "high"]
DISPATCH_SECONDS = 15
_VARIABLES = ("title", "message", "priority", "session", "status")
_URGENCY = {"low": "low", "normal": "normal", "high": "critical"}
_DISPLAY = "display notification (item 2 of argv) with title (item 1 of argv)"
# notify-send reads backslash escapes in a body, and the desktop reads markup.
_LITERAL = str.maketrans({"\\": "\\\\", "&": "&amp;", "<": "&lt;", ">": "&gt;"})


@frozen
class UserNotification:
    title: str
    message: str
    priority: Priority = "normal"
    session: str = ""
    status: str = ""
    """`needs_input`, `failed` or `finished`, if a host sends it."""
    ask: str = ""
    """The id of the ask that it tells of."""
    discreet: tuple[str, str] = ("craze", "something needs you")
    """A title and a message with none of the session's text, for a server that is not ours."""


def chosen_backend(backend: str, command: Sequence[str]) -> str:
    """The backend that the setting `backend` selects here, or `""` if it is not installed."""
    if command and backend in ("auto", "command"):
        return "command"
    native = "osascript" if sys.platform == "darwin" else "notify-send"
    program = native if backend == "auto" else backend
    return program if program != "command" and shutil.which(program) else ""


def argv_for(notification: UserNotification, backend: str, command: Sequence[str]) -> list[str]:
    """The command line that shows `notification`. The user's own command gets it in variables."""
    title, message = notification.title, notification.message
    if backend == "notify-send":
        urgency = f"--urgency={_URGENCY[notification.priority]}"
        return [backend, "--app-name=craze", urgency, "--", title, message.translate(_LITERAL)]
    if backend == "osascript":
        display = _DISPLAY + (' sound name "Glass"' if notification.priority == "high" else "")
        return [backend, "-e", "on run argv", "-e", display, "-e", "end run", "--", title, message]
    return list(command)


async def show(notification: UserNotification, backend: str, command: Sequence[str]) -> None:
    """Run the backend and wait for it. Raises `Failure` if it fails or hangs."""
    variables = {f"CRAZE_NOTIFY_{key.upper()}": getattr(notification, key) for key in _VARIABLES}
    name = "the notification command" if backend == "command" else backend
    with os_errors_as(f"cannot run {name}"):
        argv = argv_for(notification, backend, command)
        async with open_group(argv, env={**os.environ, **variables}, cwd="/") as process:
            with trio.move_on_after(DISPATCH_SECONDS):
                await process.wait()
            if process.returncode is None:
                raise Failure(f"{name} did not finish in {DISPATCH_SECONDS} s")
    if process.returncode:
        raise Failure(f"{name} failed with {describe_exit(process.returncode)}")
