"""`craze open`: a shell or the user's editor in a session's directory, or just its path."""

import signal
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive
from craze.cli.flags.waiting import SessionId
from craze.fleet.sessions import read_fleet
from craze.system.stdio import write_stdout
from craze.tasks.open_workspace import run_in_workspace, workspace_of


async def open_session_directory(
    session: SessionId,
    /,
    *,
    editor: Annotated[bool, Parameter(help="Open $VISUAL or $EDITOR, not a shell.")] = False,
    path: Annotated[bool, Parameter(help="Only print the directory.")] = False,
) -> int:
    exclusive(editor=editor, path=path)
    found = read_fleet().find(session)
    if path:
        await write_stdout(workspace_of(found) + "\n")
        return 0
    for number in (signal.SIGINT, signal.SIGQUIT):  # These keys are now the other program's.
        signal.signal(number, lambda *_: None)
    return await run_in_workspace(found, editor=editor)
