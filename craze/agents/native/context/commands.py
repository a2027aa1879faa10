"""The commands and skills of a native session: the project's, the user's, then the plugins'."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from craze.agents.slash.entries import SlashEntry, commands_in, skills_in
from craze.agents.slash.file_scan import FileScan, ReadBytes
from craze.agents.slash.plugins import Plugin, claude_plugins
from craze.store.config import ClaudeCompat
from craze.system.files import read_bytes
from protocol.text import KIB, size, truncate_bytes

LISTING_BYTES = 24 * KIB
_DESCRIPTION_BYTES = (400, 200, 120, 80, 40, 0)
_SKILL_FOLDERS = (".claude/skills", ".agents/skills")


def enabled_plugins(workspace: Path, home: Path, compat: ClaudeCompat) -> list[Plugin]:
    plugins = claude_plugins(workspace, home) if compat.plugins else []
    return [plugin for plugin in plugins if plugin.id.lower() not in ("project", "user")]


def find_entries(
    dirs: list[Path],
    home: Path,
    compat: ClaudeCompat,
    problems: list[str],
    read: ReadBytes = read_bytes,
) -> list[SlashEntry]:
    """Find the commands and skills, and add to `problems` what was left out.

    Of two with one `plugin:name`, the nearer wins. One file under one name counts once, since
    installers link a skill into the folders of several agents.
    """
    seen = set[tuple[str, str]]()
    by_name: dict[str, SlashEntry] = {}
    for entry in _in_order(dirs, home, compat, problems, read):
        if (identity := (os.path.realpath(entry.path), entry.name)) not in seen:
            seen.add(identity)
            first = by_name.setdefault(entry.qualified.lower(), entry)
            if first.description != entry.description:  # A mere copy needs no note.
                problems.append(f"{entry.path} is not used: {first.path} has the same name")
    return list(by_name.values())


def named_for_model(entries: Sequence[SlashEntry]) -> dict[str, SlashEntry]:
    """The entries that the model may use, by their bare names or, where shared, `plugin:name`."""
    usable = [entry for entry in entries if entry.model_invocable]
    claims = Counter(entry.name for entry in usable)
    return {(e.name if claims[e.name] == 1 else e.qualified): e for e in usable}


def skills_listing(skills: Mapping[str, SlashEntry], problems: list[str]) -> str:
    """The list for the system prompt. Descriptions get shorter until all the names fit."""
    for limit in _DESCRIPTION_BYTES:
        text = "\n".join(
            f"- {name}: {truncate_bytes(entry.description, limit)}" if limit else f"- {name}"
            for name, entry in skills.items()
        )
        if size(text) <= LISTING_BYTES:
            return text
    kept = truncate_bytes(text, LISTING_BYTES).split("\n")[:-1]
    problems.append(
        f"the model's list names {len(kept)} of {len(skills)} skills and commands; "
        "it finds the rest by searching"
    )
    return "\n".join([*kept, f"[And {len(skills) - len(kept)} more. Search to find them.]"])


def _in_order(
    dirs: list[Path], home: Path, compat: ClaudeCompat, problems: list[str], read: ReadBytes
) -> Iterator[SlashEntry]:
    places = [
        (d, "project", FileScan.of_project(dirs[0], d, home, problems, read)) for d in dirs[::-1]
    ]
    for folder, owner, scan in (*places, (home, "user", FileScan(None, problems))):
        if compat.commands:
            yield from commands_in(folder / ".claude/commands", owner, scan)
        for name in _SKILL_FOLDERS if compat.skills else ():
            for skill in skills_in(folder / name, owner, scan, deep=True):
                if not skill.path.is_relative_to(home / ".claude/skills/synced"):
                    yield skill
    for plugin in enabled_plugins(dirs[-1], home, compat):
        yield from plugin.entries(problems)
