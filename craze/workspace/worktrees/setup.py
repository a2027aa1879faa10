"""Running the user's `setup` command in a new worktree, and `teardown` before one is removed."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import trio

from craze.errors import Failure
from craze.store.config import Config, load_config
from craze.system.child import GroupWatcher
from craze.system.terminal_text import row_text
from craze.workspace.sandbox.confinement import open_sandbox
from craze.workspace.sandbox.policy_builder import SandboxRequest
from craze.workspace.shell import Confine, run_shell
from craze.workspace.worktrees.ports import port_variables
from craze.workspace.worktrees.record import Worktree, source_checkout
from protocol.control.launch import WORKTREE_SETUP_SECONDS


async def run_command(
    kind: Literal["setup", "teardown"],
    command: str,
    worktree: Worktree,
    source: Path,
    confine: Confine,
    watcher: GroupWatcher | None = None,
) -> None:
    """Raises `Failure` if the command fails or takes too long."""
    variables = {"CRAZE_SOURCE": str(source), **port_variables(worktree)}
    with trio.move_on_after(WORKTREE_SETUP_SECONDS):
        ran = await run_shell(
            command, Path(worktree.path), variables=variables, confine=confine, watcher=watcher
        )
        if not ran.exit_code:
            return
        last_line = row_text(ran.output.rpartition("\n")[2])
        raise Failure(
            f"the worktree's {kind} command failed with exit status {ran.exit_code}"
            + (last_line and f": {last_line}")
        )
    raise Failure(f"the worktree's {kind} command took more than {WORKTREE_SETUP_SECONDS} s")


async def tear_down(worktree: Worktree) -> None:
    """Run the config's `teardown`, in a sandbox if the worktree has had one. Raises `Failure`.

    A worktree with no ports was last used by a release that did not record its sandbox, so nothing
    of it is run.
    """
    config = load_config()
    if config.worktree_teardown and worktree.port and await trio.Path(worktree.path).is_dir():
        source = source_checkout(worktree)
        confine = _sandbox(worktree, config) if worktree.sandboxed else list
        await run_command("teardown", config.worktree_teardown, worktree, source, confine)


def _sandbox(worktree: Worktree, config: Config) -> Confine:
    """A sandbox with no network, since the session's may have had fewer hosts than the config."""
    offline = replace(config.sandbox, offline=True)
    request = SandboxRequest(
        workspace=Path(worktree.path), config=offline, session_id=worktree.session_id
    )
    return open_sandbox(request).confine
