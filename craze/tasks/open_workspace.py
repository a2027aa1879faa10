"""Running the user's own shell or editor where a session works."""

import os
from pathlib import Path

import trio

from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.index_selection import missing_directory_text
from craze.store.paths import display_path
from craze.system.files import os_errors_as
from craze.system.user_programs import editor_command, keep_foreground, shell_program
from craze.workspace.worktrees.ports import port_variables_at


def workspace_of(session: KnownSession) -> str:
    """The session's directory. Raises `Failure` if it is gone."""
    if not Path(session.workspace).is_dir():
        raise Failure(missing_directory_text(display_path(session.workspace), session.id))
    return session.workspace


async def run_in_workspace(session: KnownSession, *, editor: bool = False) -> int:
    """Run the shell or the editor on this process's terminal, and return its exit status.

    It runs as the user, outside the session's sandbox. Raises `Failure`.
    """
    directory = workspace_of(session)
    argv = [*editor_command(), "."] if editor else [shell_program()]
    env = {**os.environ, "PWD": directory, **port_variables_at(directory)}
    with os_errors_as(f"could not run {argv[0]}"), keep_foreground():
        done = await trio.run_process(argv, stdin=None, check=False, cwd=directory, env=env)
    return done.returncode if done.returncode >= 0 else 128 - done.returncode
