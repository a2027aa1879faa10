"""The commands and skills in a folder."""

from pathlib import Path
from typing import Literal

from craze.agents.slash.file_scan import FileScan, nested_name
from craze.system.terminal_text import row_text
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

_NAME = lazy_pattern(r"[^\s/\x00-\x1f\x7f-\x9f]{1,128}")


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
    inside: Path | None = None
    """The folder that the file must still lie in when it is read again."""

    @property
    def qualified(self) -> str:
        return f"{self.plugin}:{self.name}"


def is_name(name: str) -> bool:
    """Whether `name` can be typed as one word after a slash."""
    return _NAME.fullmatch(name) is not None


def commands_in(
    folder: Path, plugin: str, scan: FileScan, root: Path | None = None
) -> list[SlashEntry]:
    """The commands in `folder/**/*.md`. One in a subfolder is named `subfolder:name`."""
    return [
        entry
        for path in scan.markdown_files(folder)
        if (
            entry := _entry(
                "command", path, nested_name(folder, path, path.stem), plugin, scan, root
            )
        )
    ]


def skills_in(
    folder: Path,
    plugin: str,
    scan: FileScan,
    root: Path | None = None,
    *,
    deep: bool = False,
    named_by_folder: bool = False,
) -> list[SlashEntry]:
    """The skills in `folder/*/SKILL.md`, or further down if `deep`.

    A skill has the `name` in its frontmatter, unless it has none or `named_by_folder` is set.
    """
    found = (
        _entry(
            "skill",
            path,
            "-".join(path.parent.name.split()),
            plugin,
            scan,
            root,
            not named_by_folder,
        )
        for path in scan.skill_files(folder, deep=deep)
    )
    return list(filter(None, found))


def _entry(
    kind: Literal["command", "skill"],
    path: Path,
    name: str,
    plugin: str,
    scan: FileScan,
    root: Path | None,
    names_itself: bool = False,
) -> SlashEntry | None:
    if (document := scan.document(path)) is None:
        return None
    if names_itself and is_name(own_name := document.fields.get("name", "")):
        name = own_name
    if not is_name(name):
        scan.problems.append(f"{path} is not read: its name cannot be typed")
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
        inside=scan.inside,
    )
