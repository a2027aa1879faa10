"""The slash catalog: every `/name` that a client can offer, and what choosing it does."""

from collections.abc import Iterable, Iterator, Sequence

from protocol.control.settings import (
    AgentCommand,
    Mode,
    PluginCommand,
    Setting,
    SlashRow,
    SlashRun,
    SlashSection,
)

MOST_ROWS = 512
MODE_IDS = {
    "plan": ("plan", "architect"),
    "ask": ("ask",),
    "agent": ("agent", "code", "default", "build", "workspace-write", "auto", "read-only"),
}
"""The ids that agents give to planning, reading and implementing, best first."""

_PROMPT = SlashRun("prompt", arg="optional")
_MODE_DESCRIPTIONS = {
    "plan": "Plan before changing anything",
    "ask": "Answer questions without changing anything",
    "agent": "Make changes",
}


def _builtin(name: str, about: str, run: SlashRun, needs: str = "", busy: bool = True) -> SlashRow:
    return SlashRow(name, about, "builtin", requires=needs, while_working=busy, run=run)


def _local(name: str, about: str, hint: str = "", busy: bool = True) -> SlashRow:
    run = SlashRun("local", "optional" if hint else "", hint, local=name)
    return _builtin(name, about, run, busy=busy)


_HELP = _local("help", "Show keys and commands")
_MODEL = _builtin(
    "model",
    "Choose the model",
    SlashRun("picker", "optional", "id [effort]", picker="model"),
    busy=False,
)
_CONNECT = _local("connect", "Connect a model provider", busy=False)
_CLEAR = _local("clear", "Clear this transcript; the agent remembers it")
_THEME = _local("theme", "Choose the theme", "name")
_BEFORE_MODES = (
    _CLEAR,
    _local("tasks", "Show or hide the task list"),
    _THEME,
    _builtin(
        "rename",
        "Rename the session",
        SlashRun("method", "required", "title", method="session.setTitle", param="title"),
    ),
)
_AFTER_MODES = (
    _builtin(
        "btw",
        "Ask a side question",
        SlashRun("aside", "required", "question", param="question"),
        "aside",
    ),
    _builtin("exit", "End the session", SlashRun("method", method="session.stop"), "stop"),
    _builtin(
        "effort",
        "Choose the reasoning effort",
        SlashRun("picker", "optional", "level", picker="effort"),
        "effort",
        busy=False,
    ),
)
REVIEW = _local("review", "Review the changes: comment, revert, land", "turn")
ACTION_COMMANDS = (
    _local("land", "Merge the work into its target branch", "flags"),
    _local("pr", "Push the work and open its pull request", "flags"),
    _local("sync", "Bring the target's new commits in"),
    _local("fork", "Carry on in a copy, with any agent or from any turn", "flags prompt"),
    _local("recover", "Go on with an interrupted turn, or try a limited one now"),
    _local("shell", "Open your shell in the session's directory"),
    _local("edit", "Open your editor in the session's directory"),
    _local("delete", "Stop the session and hide it", "flags"),
    _local("purge", "Remove the session and its worktree for good", "flags"),
)
"""What acts on a whole session, and so also works on a row of the session list."""
TERMINAL_COMMANDS = (
    _HELP,
    _CLEAR,
    _THEME,
    _local("permissions", "Choose what the agent may do without asking", "name"),
    _local("find", "Find in the transcript", "text"),
    _local("export", "Save the transcript as Markdown", "file"),
    REVIEW,
    _local("diff", "Show what the session changed", "turn"),
    _local("rewind", "Put the files back as before a turn", "turn|undo", busy=False),
    *ACTION_COMMANDS,
    _local("new", "Start a fresh session here"),
    _local("sessions", "Open the session list"),
    _local("detach", "Quit and leave the session running"),
    _local("exit", "End the session"),
)
"""What the TUI carries out itself, and so offers before the host has listed anything."""

BUILTIN_NAMES = (
    *(row.name for row in (_HELP, _MODEL, _CONNECT, *_BEFORE_MODES, *_AFTER_MODES)),
    *MODE_IDS,
    "sessions",
)
"""The names that no plugin's command may have as its bare name."""


def mode_for(name: str, offered: Iterable[str]) -> str:
    """The id among `offered` that means `plan`, `ask` or `agent`. Empty if there is none."""
    ids = set(offered)
    return next((mode for mode in MODE_IDS.get(name, ()) if mode in ids), "")


def slash_section(
    *,
    modes: Sequence[Mode] = (),
    commands: Iterable[AgentCommand] = (),
    plugins: Iterable[PluginCommand] = (),
    skills: Iterable[AgentCommand] = (),
    connect: bool = False,
) -> SlashSection:
    """Build the catalog. The first row with a name keeps it, unless it needs a capability."""
    rows = (
        _HELP,
        _MODEL,
        *((_CONNECT,) if connect else ()),
        *_BEFORE_MODES,
        *_mode_rows(modes),
        *_AFTER_MODES,
        *(SlashRow(each.name, each.description, "agent", run=_PROMPT) for each in commands),
        *map(_plugin_row, plugins),
        *(SlashRow(each.name, each.description, "skill", run=_PROMPT) for each in skills),
    )
    return SlashSection(tuple(_first_of_each_name(rows))[:MOST_ROWS])


def _first_of_each_name(rows: Iterable[SlashRow]) -> Iterator[SlashRow]:
    taken = set()
    for row in rows:
        if row.name.split() == [row.name] and row.name.lower() not in taken:
            yield row
            if not row.requires:
                taken.add(row.name.lower())


def _mode_rows(modes: Sequence[Mode]) -> Iterator[SlashRow]:
    for name, about in _MODE_DESCRIPTIONS.items() if modes else ():
        run = SlashRun("unavailable", reason=f"mode {name} is not advertised")
        if mode := mode_for(name, (mode.id for mode in modes)):
            run = SlashRun("method", method="session.set", setting=Setting("mode", mode))
        yield _builtin(name, about, run, busy=False)


def _plugin_row(command: PluginCommand) -> SlashRow:
    qualified = "" if command.qualified == command.display else command.qualified
    return SlashRow(
        command.display, command.description, "plugin", command.plugin, qualified, run=_PROMPT
    )
