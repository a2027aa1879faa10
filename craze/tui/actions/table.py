"""The table of actions: the flags that each takes, and the function that proposes it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from craze.client.prompting import remember_prompt
from craze.client.tui_launcher import Launcher
from craze.errors import Failure
from craze.system.stdio import write_all
from craze.system.terminal_text import row_text
from craze.tasks.bring_home import find_with_work
from craze.tasks.open_workspace import run_in_workspace
from craze.tui.actions import finishing, fork, recovery, removal
from craze.tui.actions.request import WORDS, ActionRequest
from craze.tui.screens import ScreenManager
from craze.tui.state.action import Proposal, SessionAction

_TITLE_CELLS = 40
_FLAG = re.compile(r"\s*(--?[a-z][a-z-]*)(?:=|\s+|\Z)")
_VALUE = re.compile(r"""(?:"([^"]*)"|'([^']*)'|([^\s"'-]\S*))(?!\S)""")


class _Entry(NamedTuple):
    propose: Callable[[ActionRequest], Awaitable[Proposal]]
    usage: Sequence[str]
    """Each flag, followed by its value's name if it takes one. Capitals alone are for words."""


_ACTIONS = {
    "land": _Entry(
        finishing.propose_landing,
        ("--into BRANCH", "--check CMD", "--no-squash", "--keep", "-m TEXT"),
    ),
    "pr": _Entry(finishing.propose_pull_request, ("--draft",)),
    "fork": _Entry(fork.propose_fork, ("--provider NAME", "--turn N", "--in-place", "PROMPT")),
    "sync": _Entry(finishing.propose_sync, ()),
    "recover": _Entry(recovery.propose_recovery, ()),
    "delete": _Entry(removal.propose_deletion, ("--children",)),
    "purge": _Entry(removal.propose_purge, ("--children", "--force")),
}
PROGRAMS = ("shell", "edit")
"""These hand the terminal to another program at once, and propose nothing."""


def parse_flags(name: str, text: str) -> dict[str, str]:
    """Return each flag's value, which is empty for a switch. Raises `Failure` with the usage.

    The words after the flags are kept as typed, under `WORDS`, so that an apostrophe is no quote.
    """
    usage = _ACTIONS[name].usage if name in _ACTIONS else ()
    takes_value = {part.split()[0]: " " in part for part in usage}
    misuse = Failure(" ".join([f"usage: /{name}", *(f"[{part}]" for part in usage)]))
    flags = {}
    while flag := _FLAG.match(text):
        if flag[1] not in takes_value:
            raise misuse
        flags[flag[1]], text = "", text[flag.end() :]
        if takes_value[flag[1]]:
            if (value := _VALUE.match(text)) is None:
                raise misuse
            flags[flag[1]], text = "".join(value.groups("")), text[value.end() :]
        elif flag[0].endswith("="):
            raise misuse
    if words := text.strip():
        if not any(part.isupper() for part in usage):
            raise misuse
        flags[WORDS] = words
    return flags


async def propose(
    action: SessionAction,
    flags: dict[str, str],
    launcher: Launcher | None,
    *,
    must_keep: bool,
    machine: str = "",
) -> Proposal:
    """Work out what the action would do, and give it its title. Raises `Failure`."""
    if words := flags.get(WORDS):  # A prompt outlasts an action that is refused or cancelled.
        remember_prompt(words, action.session_id)
    session = await find_with_work(action.session_id, machine)
    action.title = row_text(session.title, _TITLE_CELLS) or session.short
    return await _ACTIONS[action.name].propose(ActionRequest(session, flags, launcher, must_keep))


async def run_program(name: str, session_id: str, screens: ScreenManager) -> None:
    """Suspend the TUI while the user's shell or editor runs. Raises `Failure`."""
    session = await find_with_work(session_id)
    assert screens.display
    async with screens.display.suspended():
        if name == "shell":  # Otherwise it would look as if craze had quit.
            await write_all(2, f"craze: a shell for {session.short}; exit returns to craze\n")
        status = await run_in_workspace(session, editor=name == "edit")
    if status and name == "edit":  # A shell's status is only that of its last command.
        raise Failure(f"the editor exited with status {status}")
