"""The rules of a policy for the agent's own files: its login, settings and history.

An agent's folder holds settings that run commands, so the real folder is never writable as a whole.
The session sees a private folder in its place. In that, the user's settings are read-only, the
login and the history are the real ones, and all else that the agent writes stays with the session.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from craze.store.host_patterns import HostPattern, host_of_url
from craze.store.paths import slug
from craze.system.files import read_bytes, read_text
from craze.workspace.repository import real_path
from craze.workspace.sandbox.needs import ProviderNeeds, expand
from craze.workspace.sandbox.policy import Grant, Rule, Seed
from craze.workspace.sandbox.toolchains import links_to, visible
from protocol.text import MIB

_SETTINGS = (
    "settings*.json config.toml opencode.json* models.json mcp* hooks* plugin* skill* command* "
    "agent agents rules prompts extensions themes output-styles policies tool* bin *.md *.sh *.py"
)
_COPIED = "*.json *.jsonc *.toml *.yaml *.yml .env"
"""Agents rewrite these as they run, so the session gets copies."""
_COPY_BYTES = 64 * MIB
_WHY = "the provider's settings"
_BASE_URL = re.compile(
    r"""\b(\w{0,64}?(?:base_?url|api_?base))\\?["']?\s*[:=]\s*\\?["']?([^\s"'\\]+)""", re.I
)
_NAMED_VARIABLE = re.compile(r"""env_key\s*=\s*["'](\w+)|\{env:(\w+)\}|"apiKey":\s*"\$?\{?(\w+)""")


def own_state(
    needs: ProviderNeeds,
    environ: Mapping[str, str],
    workspace: Path,
    kept: Path,
    *,
    with_history: bool,
) -> Iterator[Grant]:
    """Grants that give the session private copies of the agent's folders, stored under `kept`."""
    for number, given in enumerate(needs.homes):
        home = expand(given, environ)
        if given.endswith("/"):
            yield from links_to(home)
            yield Rule(real_path(home), "private", "the provider's folder", kept / slug(home))
            if given in needs.history:  # An agent can write there, so it holds no settings.
                yield from _logins(real_path(home), needs)
            else:
                yield from _entries(real_path(home), needs, "" if number else needs.settings)
        else:
            yield from _copy(real_path(home.parent) / home.name)
    for given in needs.history if with_history else ():
        yield from _writable(_in_project(given, workspace), environ, "the provider's history")
    yield from _plain_paths(needs, environ)


def real_state(needs: ProviderNeeds, environ: Mapping[str, str]) -> Iterator[Grant]:
    """Grants that make the agent's real folders writable, except for the settings in them."""
    for given in needs.homes:
        yield from _writable(given, environ, "the provider's state")
    yield from _plain_paths(needs, environ)


def folders_to_make(
    needs: ProviderNeeds, environ: Mapping[str, str], workspace: Path
) -> list[Path]:
    """The agent's folders that must be made first, since only what exists can be mounted."""
    paths = (_in_project(path, workspace) for path in (*needs.homes, *needs.history, *needs.write))
    return [expand(path, environ) for path in paths if path.endswith("/")]


def settings_text(needs: ProviderNeeds, environ: Mapping[str, str]) -> str:
    """The user's settings files and variables for this provider, as one text to search.

    Only files that no sandbox can write are included.
    """
    homes = (home for home in needs.homes if home not in needs.history)
    files = _files(homes, environ, _COPIED.split(), unless=needs.logins)
    named = (f"{name}={text}" for name, text in environ.items() if _matches(name, needs.variables))
    return "\n".join((*map(_text, files), *named))


def login_text(needs: ProviderNeeds, environ: Mapping[str, str]) -> str:
    return "\n".join(map(_text, _files(needs.homes, environ, needs.logins)))


def model_hosts(needs: ProviderNeeds, settings: str) -> Iterator[HostPattern]:
    """The hosts of the provider's models: its usual ones, and the base URLs in `settings`.

    A variable that the provider does not read belongs to an MCP server, so its URL is ignored.
    """
    yield from map(HostPattern.parse, needs.hosts)
    for name, url in _BASE_URL.findall(settings):
        if (not name.isupper() or _matches(name, needs.variables)) and (host := host_of_url(url)):
            yield host


def named_variables(settings: str) -> list[str]:
    """The variables from which `settings` tell the agent to take a key."""
    return [name for name in map("".join, _NAMED_VARIABLE.findall(settings)) if name.isupper()]


def _entries(home: Path, needs: ProviderNeeds, stub: str) -> Iterator[Grant]:
    """Grants for the entries of one agent folder.

    If the settings file `stub` is missing, an empty read-only one is put there, so the agent cannot
    make it.
    """
    if stub and not (home / stub).exists():
        yield Rule(home / stub, "read", _WHY)
        yield Seed(home / stub, b"{}\n" if stub.endswith(".json") else b"")
    for entry in _listed(home):
        source = real_path(entry) if entry.is_symlink() else None  # As dotfile managers make them.
        if _matches(entry.name, needs.logins):
            yield Rule(entry, "write", "the provider's login", source)
        elif _matches(entry.name, _SETTINGS.split()):
            yield Rule(entry, "read", _WHY, source)
            for link in filter(Path.is_symlink, _listed(entry)):
                yield from visible(link, _WHY)
        elif _matches(entry.name, _COPIED.split()):
            yield from _copy(entry)


def _logins(home: Path, needs: ProviderNeeds) -> Iterator[Rule]:
    for entry in _listed(home):
        if _matches(entry.name, needs.logins) and not entry.is_symlink():
            yield Rule(entry, "write", "the provider's login")


def _plain_paths(needs: ProviderNeeds, environ: Mapping[str, str]) -> Iterator[Grant]:
    for given in needs.read:
        yield from visible(expand(given, environ), _WHY)
    for given in needs.write:
        yield from _writable(given, environ, "the provider's state")


def _writable(given: str, environ: Mapping[str, str], why: str) -> Iterator[Grant]:
    yield from links_to(path := expand(given, environ))
    yield Rule(real_path(path), "write", why)
    for entry in _listed(real_path(path)):
        if _matches(entry.name, _SETTINGS.split()) and not entry.is_symlink():
            yield Rule(entry, "read", _WHY)


def _in_project(path: str, workspace: Path) -> str:
    return path.replace("{project}", re.sub(r"[^A-Za-z0-9]", "-", str(workspace))[:200])


def _files(
    homes: Iterable[str],
    environ: Mapping[str, str],
    names: Sequence[str],
    unless: Sequence[str] = (),
) -> Iterator[Path]:
    for home in (expand(given, environ) for given in homes):
        for entry in _listed(home) if home.is_dir() else [home]:
            if _matches(entry.name, names) and not _matches(entry.name, unless):
                yield from _listed(entry) or [entry]


def _listed(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(filter(os.path.exists, folder.iterdir()))
    return []


def _copy(path: Path) -> Iterator[Seed]:
    with suppress(OSError):
        yield Seed(path, read_bytes(path, _COPY_BYTES))


def _text(path: Path) -> str:
    with suppress(OSError):
        return read_text(path, _COPY_BYTES)
    return ""


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
