"""Parsing and completing the list's input line: `@directory`, flags, and then the prompt."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from craze.errors import Failure
from craze.fleet.listing.items import DirectoryChoice
from craze.system.environment import home_directory
from craze.system.terminal_text import row_text
from craze.tui.state.mentions import mention, mentioned_path
from craze.tui.state.popups import MenuItem, Popup, Word, matching
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

_LEADING = re.compile(
    r"""\s*(?:
        (?P<directory>@"(?:[^"\\]|\\.)*"|@\S*)
        | --worktree(?:=(?P<worktree>\S*))?(?!\S)
        | --base(?:(?:=|\s+)(?P<base>\S*)|\Z)
        | --(?P<mode>plan|ask)(?!\S)
        | --(?P<sandbox>sandbox)(?!\S)
    )""",
    re.VERBOSE,
)
_FLAGS = (
    MenuItem("--worktree ", "--worktree", "Work on a new branch; --worktree=NAME names it"),
    MenuItem("--base ", "--base", "Begin that branch at the ref that follows"),
    MenuItem("--plan ", "--plan", "Start in plan mode"),
    MenuItem("--ask ", "--ask", "Start in ask mode"),
    MenuItem("--sandbox ", "--sandbox", "Confine the agent to a sandbox"),
)
_BROWSED = 200


@frozen
class ParsedInput:
    """The parts of the input line. None means that a part was not typed."""

    prompt: str = ""
    directory: str | None = None
    worktree: str | None = None
    base: str | None = None
    mode: str | None = None
    sandbox: str | None = None

    def apply_to(self, spec: LaunchSpec) -> LaunchSpec:
        worktree = spec.worktree if self.worktree is None else self.worktree
        spec = replace(spec, sandbox=True) if self.sandbox else spec
        return replace(spec, worktree=worktree, base=self.base or "", mode=self.mode or spec.mode)

    def check(self, spec: LaunchSpec) -> None:
        """Raise `Failure` if the flags do not fit together. `spec` is the result of `apply_to`."""
        if self.base is not None and (spec.worktree is None or not self.base):
            raise Failure("--base needs --worktree, and a branch, tag or commit")


def parse_input(text: str) -> ParsedInput:
    """Split the leading `@directory` and flags from the prompt.

    Each may come once, in any order. A second `@` word belongs to the prompt, as a file mention.
    """
    found: dict[str, str] = {}
    while word := _LEADING.match(text):
        name = "directory" if word["directory"] else word[0].split("=")[0].split()[0].lstrip("-")
        name = "mode" if word["mode"] else name
        if name in found:
            break
        found[name] = mentioned_path(word[name]) if word["directory"] else word[name] or ""
        text = text[word.end() :]
    return ParsedInput(text.strip(), **found)


def flag_popup(word: Word) -> Popup | None:
    rows = [row for row in matching(_FLAGS, word.text) if row.label.startswith(word.text)]
    return Popup(word, rows) if word.text.startswith("--") and rows else None


def resolve_directory(
    name: str, known: Sequence[DirectoryChoice], machines: Collection[str], base: str
) -> DirectoryChoice:
    """Resolve a path, `machine:path`, or the base name of one known directory. Raises `Failure`."""
    machine, colon, path = name.partition(":")
    if colon and machine and machine in machines:
        return DirectoryChoice(machine, path or "~")
    if name.startswith(("~", "/", ".")):
        if not os.path.isdir(folder := _absolute(name, base)):  # noqa: PTH112 - it never raises
            raise Failure(f"no directory {row_text(name)}")
        return DirectoryChoice("", folder)
    named = [directory for directory in known if PurePosixPath(directory.workspace).name == name]
    if len(named) != 1:
        raise Failure(
            f"@{row_text(name)} names {'several directories' if named else 'no directory'}"
        )
    return named[0]


def directory_popup(word: Word, known: Sequence[DirectoryChoice], base: str) -> Popup:
    """Complete an `@` word: from the file system if it is a path, else from `known`."""
    query = mentioned_path(word.text)
    if query.startswith(("~", "/", ".")):
        choices = _folders(query, base)
    else:
        names = [directory.name for directory in known]
        choices = [MenuItem(mention(name), name) for name in names if query.lower() in name.lower()]
    return Popup(word, choices, "directory" if choices else "no directory matches")


def _folders(query: str, base: str) -> list[MenuItem]:
    """Return the subfolders that complete the path `query`."""
    parent, slash, begun = (query + "/" if query in ("~", ".", "..") else query).rpartition("/")
    names = []
    with suppress(OSError), os.scandir(_absolute(parent + slash, base)) as entries:
        names = [
            entry.name
            for entry in entries
            if entry.name.lower().startswith(begun.lower())
            and entry.name.isprintable()
            and (begun or not entry.name.startswith("."))
            and entry.is_dir()
        ]
        names = [*([""] if not begun else []), *sorted(names, key=str.lower)]
    paths = [f"{parent if slash else '.'}/{name}".rstrip("/") + "/" for name in names[:_BROWSED]]
    return [MenuItem(mention(path), path) for path in paths]


def _absolute(path: str, base: str) -> str:
    is_home = path == "~" or path.startswith("~/")
    return os.path.normpath(home_directory() / path[2:] if is_home else Path(base, path))
