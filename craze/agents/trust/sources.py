"""Reading a project's agent configuration, to say what in it would run or lift a limit.

Whatever cannot be read or understood counts, since the agent may understand it.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from craze.system.files import decode_text, os_error_text, read_bytes
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.text import MIB

MOST_FILES = 5000

_JSON_EXTRAS = lazy_pattern(r'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TRAILING_COMMA = lazy_pattern(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[\]}])', re.DOTALL)
# opencode cuts `{env:…}` out before it parses, and some parsers end a comment at U+2028.
_AMBIGUOUS = lazy_pattern(r'\{(env|file):[^{}"\n]*+[{"\n]|[\u2028\u2029]')
# opencode puts a variable or a file there, also in the URL of instructions that it then fetches.
_PLACEHOLDER = lazy_pattern(r"\{(env|file):")
_SECRET_NAME = lazy_pattern(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
_FRONT_MATTER = lazy_pattern(r"\A\s*---[^\n]*\n(.*?)(?:^---|\Z)", re.DOTALL | re.MULTILINE)
_ACTIVE_FIELDS = r"hooks|mcp.?servers|allowed.?tools|permission|\\[xuU]|^\s*\{"
_INLINE_COMMAND = lazy_pattern(r"(?:^|\s)(!`[^`]+`|```!\s*[^`]+)|(!\{[^}\n]*)")
_PLUGIN_FILES = ("plugin.json", "hooks.json", ".mcp.json", ".lsp.json")
_ASSIGNMENT = lazy_pattern(r"^[ \t]*(?:export\s+)?([\w.-]+)\s*[=:](.*)", re.MULTILINE)
_ACTIVE_VARIABLE = lazy_pattern(
    r"(BASH_|LD_|DYLD_|GIT_|SANDBOX_|NPM_CONFIG_|PERL5|XDG_|SSH_ASKPASS).*|PYTHON(PATH|HOME|STARTUP)"
    r"|NODE_(OPTIONS|PATH|EXTRA_CA_CERTS|TLS_.*)|ENV|PATH|SHELL|ZDOTDIR|BROWSER|EDITOR|VISUAL|PAGER"
    r"|RUBYOPT|JAVA_TOOL_OPTIONS|RIPGREP_CONFIG_PATH|(HTTPS?|ALL)_PROXY|CODE_ASSIST_.*"
    r"|(GEMINI|QWEN|IFLOW)_(?!API_KEY$|MODEL$).*|(GOOGLE|OPENAI)_.*BASE_URL",
    re.IGNORECASE,
)


@frozen
class SettingsFile:
    """A JSON or TOML file, or a folder of them. Every key needs trust unless it is `harmless`."""

    path: str
    harmless: str = ""
    """A pattern for dotted keys, which also covers all that is below them."""
    always_loaded: str = ""
    """A pattern for the keys that the agent's switch does not turn off."""


@frozen
class CodeFiles:
    """A file, or a folder of them, that needs trust whatever it holds."""

    path: str
    always_loaded: bool = False


@frozen
class PromptFiles:
    """A folder of commands, skills or personas. One needs trust if it runs or allows something."""

    path: str
    also: str = ""
    """A pattern for further frontmatter fields that need trust."""


@frozen
class EnvFile:
    """A `.env` file. It needs trust if it changes what programs load, or where keys are sent."""

    path: str


Source: TypeAlias = SettingsFile | CodeFiles | PromptFiles | EnvFile


@frozen
class TrustFinding:
    """One file that needs the user's trust."""

    folder: Path
    """The workspace or a folder above it, where the source was looked for."""
    path: Path
    details: tuple[str, ...]
    """What it would do. This is a stranger's text, which may hold terminal controls."""
    always_loaded: bool = False
    """The agent loads it even with the project's configuration switched off."""


def findings_in(folder: Path, source: Source) -> Iterator[TrustFinding]:
    if not os.path.lexists(f"{folder}/{source.path}"):  # Each start looks for hundreds.
        return
    stays_on = not isinstance(source, PromptFiles | EnvFile) and bool(source.always_loaded)
    for count, path in enumerate(_files(folder / source.path)):
        if count == MOST_FILES:
            yield TrustFinding(folder, folder / source.path, (f"over {count:,} files",), stays_on)
            return
        try:
            details, always_loaded = _examine(source, path)
        except OSError as error:
            details, always_loaded = [f"cannot be read: {os_error_text(error)}"], stays_on
        except (ValueError, RecursionError):
            details, always_loaded = ["craze cannot tell what it holds"], stays_on
        if details:
            yield TrustFinding(folder, path, tuple(details), always_loaded)


def _files(top: Path) -> Iterator[Path]:
    """Yield the files under `top`. It follows links, as agents do, but enters each folder once."""
    if os.path.isfile(top):  # noqa: PTH113 - `Path.is_file` can raise
        yield top
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        if (identity := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(identity)
        folders.sort()
        yield from (Path(folder, name) for name in sorted(names))


def _examine(source: Source, path: Path) -> tuple[list[str], bool]:
    """Return what in this file needs trust, and whether the agent always loads that."""
    match source:
        case CodeFiles():
            return ["is loaded and run"], source.always_loaded
        case EnvFile():
            pairs = _ASSIGNMENT.findall(_text(path))
            return [_detail(*pair) for pair in pairs if _ACTIVE_VARIABLE.fullmatch(pair[0])], False
        case PromptFiles() if path.name in _PLUGIN_FILES:
            return _examine(SettingsFile(source.path), path)
        case PromptFiles():
            is_prompt = path.suffix.lower() in (".md", ".toml")
            return list(_active_lines(_text(path), source.also)) if is_prompt else [], False
        case SettingsFile():
            harmless = re.compile(rf"(\$schema|{source.harmless or '(?!)'})(\.|$)")
            active = [
                (key, value)
                for key, value in _leaves(_parsed(path), "")
                if not harmless.match(key) or _PLACEHOLDER.search(value)
            ]
            always_loaded = any(re.search(source.always_loaded or "(?!)", key) for key, _ in active)
            return [_detail(*leaf) for leaf in active if not _is_label(*leaf)] or [
                _detail(*leaf) for leaf in active
            ], always_loaded


def _text(path: Path) -> str:
    return decode_text(read_bytes(path, MIB))


def _parsed(path: Path) -> object:
    """Parse TOML or JSON. The JSON may have comments and trailing commas, as most agents allow."""
    text = _text(path)
    if path.suffix == ".toml":
        return tomllib.loads(text)
    if _AMBIGUOUS.search(text):
        raise ValueError("an agent could read other keys from it")
    for extra in (_JSON_EXTRAS, _TRAILING_COMMA):
        text = extra.sub(lambda match: match[1] or " ", text)
    return json.loads(text.strip() or "{}")


def _leaves(value: object, key: str) -> Iterator[tuple[str, str]]:
    """Yield each dotted key with its value. A list of words is one value, like a command line."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}" if key else name)
    elif not isinstance(value, list):
        yield key, str(value)
    elif any(isinstance(each, dict | list) for each in value):
        for each in value:
            yield from _leaves(each, key)
    elif value:
        yield key, " ".join(map(str, value))


def _is_label(key: str, value: str) -> bool:
    return key.endswith(".type") and value in ("command", "local", "stdio")


def _detail(key: str, value: str) -> str:
    return f"{key}: {'(hidden)' if _SECRET_NAME.search(key) else value.strip()}"


def _active_lines(text: str, also: str) -> Iterator[str]:
    front = _FRONT_MATTER.match(text)
    active = re.compile(f"{_ACTIVE_FIELDS}|{also or '(?!)'}", re.IGNORECASE)
    lines = [
        line
        for line in (front[1] if front else "").split("\n")
        if not line.startswith(("name:", "description:"))
    ]
    if any(map(active.search, lines)):
        yield from filter(None, map(str.strip, lines))
    yield from (match[1] or match[2] + "}" for match in _INLINE_COMMAND.finditer(text))
