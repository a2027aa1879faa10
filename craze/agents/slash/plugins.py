"""Where plugins are installed: Claude Code's enabled ones, Cursor's cache, or a given folder."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import TypeVar

from craze.agents.slash.entries import SlashEntry, commands_in, is_name, skills_in
from craze.agents.slash.file_scan import FileScan, children
from craze.system.files import read_text
from protocol.codec import DecodeError, decode, from_json
from protocol.frozen import frozen
from protocol.text import MIB

T = TypeVar("T")


@frozen
class Plugin:
    id: str
    root: Path

    def entries(self, problems: list[str] | None = None) -> list[SlashEntry]:
        scan = FileScan(self.root, [] if problems is None else problems)
        return [
            *commands_in(self.root / "commands", self.id, scan, self.root),
            *skills_in(self.root / "skills", self.id, scan, self.root, deep=True),
        ]


@frozen
class _Manifest:
    name: str = ""


@frozen
class _Settings:
    enabled_plugins: Mapping[str, object] = field(default_factory=dict)


@frozen
class _Installed:
    plugins: Mapping[str, object] = field(default_factory=dict)


@frozen
class _Install:
    install_path: str
    project_path: str = ""


def plugin_at(root: Path, name: str = "") -> Plugin:
    """The plugin in `root`, named by its manifest, else by `name`, else by its folder."""
    for folder in (".cursor-plugin", ".claude-plugin"):
        if is_name(declared := _read(_Manifest, root / folder / "plugin.json").name):
            return Plugin(declared, root)
    return Plugin(name or "-".join(root.name.split()), root)


def claude_plugins(workspace: Path, home: Path) -> list[Plugin]:
    """The plugins enabled in Claude Code. The workspace's settings overrule the user's."""
    enabled: dict[str, object] = {}
    for folder, name in ((home, ""), (workspace, ""), (workspace, ".local")):
        enabled |= _read(_Settings, folder / f".claude/settings{name}.json").enabled_plugins
    installed = _read(_Installed, home / ".claude/plugins/installed_plugins.json").plugins
    return distinct(
        Plugin(name, Path(install.install_path))
        for key, installs in sorted(installed.items())
        if enabled.get(key) is True and is_name(name := key.partition("@")[0])
        for install in _installs_for(workspace, installs)
    )


def cursor_plugins(home: Path) -> list[Plugin]:
    """The newest version of each plugin in Cursor's cache (`marketplace/plugin/version`)."""
    return [
        plugin_at(max(versions, key=_modified), plugin.name)
        for marketplace in children(home / ".cursor/plugins/cache")
        for plugin in children(marketplace)
        if (versions := [version for version in children(plugin) if children(version)])
    ]


def distinct(plugins: Iterable[Plugin]) -> list[Plugin]:
    """The first plugin of each id."""
    first: dict[str, Plugin] = {}
    for plugin in plugins:
        first.setdefault(plugin.id.lower(), plugin)
    return list(first.values())


def _installs_for(workspace: Path, listed: object) -> list[_Install]:
    """The installs that apply here: this project's, and then the user's."""
    installs = []
    for value in listed if isinstance(listed, list) else [listed]:
        with suppress(DecodeError):
            installs.append(from_json(_Install, value))
    usable = [i for i in installs if not i.project_path or workspace.is_relative_to(i.project_path)]
    return sorted(usable, key=lambda install: not install.project_path)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _read(kind: type[T], path: Path) -> T:
    try:
        return decode(kind, read_text(path, 4 * MIB).encode())
    except (OSError, ValueError):
        return kind()
