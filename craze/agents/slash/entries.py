"""Finding commands and skills on disk. Unreadable files are skipped, and links are not followed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from craze.agents.slash.frontmatter import MarkdownFile, parse_document
from craze.system.files import decode_text, read_bytes
from craze.system.terminal_text import row_text
from protocol.frozen import frozen
from protocol.text import MIB

MOST_IN_A_FOLDER = 512
_DEEPEST_SKILL = 6
_NAME = re.compile(r"[^\s/\x00-\x1f\x7f-\x9f]{1,128}")


@frozen(kw_only=True)
class SlashEntry:
    """One command or skill: a Markdown file, and what its frontmatter says."""

    plugin: str
    name: str
    kind: Literal["command", "skill"]
    path: Path
    root: Path | None = None
    """The plugin's folder."""
    description: str = ""
    user_invocable: bool = True
    model_invocable: bool = True
    garbled: bool = False

    @property
    def qualified(self) -> str:
        return f"{self.plugin}:{self.name}"


def is_name(name: str) -> bool:
    """Whether `name` can be typed as one word after a slash."""
    return _NAME.fullmatch(name) is not None


def read_document(path: Path) -> MarkdownFile | None:
    try:
        data = read_bytes(path, MIB)
    except OSError:
        return None
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := decode_text(data, "strict")):
            return parse_document(text)
    return replace(parse_document(decode_text(data)), garbled=True)


def children(folder: Path) -> list[Path]:
    """The entries of `folder`, sorted by name, without links. Empty if it cannot be read."""
    try:
        with os.scandir(folder) as found:
            return sorted(Path(each) for each in found if not each.is_symlink())[:MOST_IN_A_FOLDER]
    except (OSError, ValueError):
        return []


def commands_in(folder: Path, plugin: str, root: Path | None = None) -> list[SlashEntry]:
    """The commands in `folder/*.md`."""
    files = (path for path in children(folder) if path.suffix == ".md")
    return [entry for path in files if (entry := _entry("command", path, path.stem, plugin, root))]


def skills_in(
    folder: Path,
    plugin: str,
    root: Path | None = None,
    *,
    deep: bool = False,
    named_by_folder: bool = False,
) -> list[SlashEntry]:
    """The skills in `folder/*/SKILL.md`, or further down if `deep`.

    A skill has the `name` in its frontmatter, unless it has none or `named_by_folder` is set.
    """
    files = islice(_skill_files(folder, _DEEPEST_SKILL if deep else 1), MOST_IN_A_FOLDER)
    return [
        entry
        for path in files
        if (entry := _entry("skill", path, path.parent.name, plugin, root, not named_by_folder))
    ]


def _skill_files(folder: Path, depth: int) -> Iterator[Path]:
    for child in children(folder):
        if (skill := child / "SKILL.md") in children(child):
            yield skill
        elif depth > 1:
            yield from _skill_files(child, depth - 1)


def _entry(
    kind: Literal["command", "skill"],
    path: Path,
    name: str,
    plugin: str,
    root: Path | None,
    names_itself: bool = False,
) -> SlashEntry | None:
    if (document := read_document(path)) is None:
        return None
    if names_itself and is_name(own_name := document.fields.get("name", "")):
        name = own_name
    if not is_name(name):
        return None
    return SlashEntry(
        plugin=plugin,
        name=name,
        kind=kind,
        path=path,
        root=root,
        description=row_text(document.fields.get("description") or document.body.lstrip("# "), 400),
        user_invocable=document.flag("user-invocable", True),
        model_invocable=not document.flag("disable-model-invocation", False),
        garbled=document.garbled,
    )
