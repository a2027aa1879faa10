"""The commands and skills of a native session: the project's, the user's, then the plugins'."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from craze.agents.slash.entries import SlashEntry, commands_in, skills_in
from craze.agents.slash.plugins import Plugin, claude_plugins
from craze.store.config import ClaudeCompat
from protocol.text import KIB, size, truncate_bytes

ROW_BYTES = 400
LISTING_BYTES = 24 * KIB


def enabled_plugins(workspace: Path, home: Path, compat: ClaudeCompat) -> list[Plugin]:
    plugins = claude_plugins(workspace, home) if compat.plugins else []
    return [plugin for plugin in plugins if plugin.id.lower() not in ("project", "user")]


def find_entries(dirs: list[Path], home: Path, compat: ClaudeCompat) -> list[SlashEntry]:
    """Find the commands and skills. Of two with one file or one `plugin:name`, the first wins."""
    by_path: dict[Path, SlashEntry] = {}
    by_name: dict[str, SlashEntry] = {}
    for entry in _in_order(dirs, home, compat):
        if by_path.setdefault(entry.path, entry) is entry:
            by_name.setdefault(entry.qualified.lower(), entry)
    return list(by_name.values())


def skills_listing(entries: Sequence[SlashEntry]) -> str:
    """The list for the system prompt, from which the model picks a file to read."""
    rows, room = [], LISTING_BYTES
    for entry in (entry for entry in entries if entry.model_invocable):
        start = f"- {entry.name} ({entry.path}): "  # Only the description is ever cut.
        row = start + truncate_bytes(entry.description, max(ROW_BYTES - size(start), 3))
        if (room := room - size(row) - 1) < 0:
            break
        rows.append(row)
    return "\n".join(rows)


def _in_order(dirs: list[Path], home: Path, compat: ClaudeCompat) -> Iterator[SlashEntry]:
    for folder in reversed(dirs):
        if compat.commands:
            yield from commands_in(folder / ".claude/commands", "project")
        for skills in (".claude/skills", ".agents/skills") if compat.skills else ():
            yield from skills_in(folder / skills, "project")
    if compat.commands:
        yield from commands_in(home / ".claude/commands", "user")
    for skill in skills_in(home / ".claude/skills", "user", deep=True) if compat.skills else ():
        if not skill.path.is_relative_to(home / ".claude/skills/synced"):
            yield skill
    for plugin in enabled_plugins(dirs[-1], home, compat):
        yield from plugin.entries()
