"""Where a session that is started from the list will work: the `@` token and its popup."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from craze.errors import Failure
from craze.system.environment import home_directory
from craze.system.terminal_text import row_text
from craze.tui.state.items import place_name
from craze.tui.state.listing import DirectoryChoice
from craze.tui.state.mentions import mention, mentioned
from craze.tui.state.popups import MenuItem, Popup, Word

_BROWSED = 200


def resolve(
    name: str, known: Sequence[DirectoryChoice], machines: Collection[str], base: str
) -> DirectoryChoice:
    """A path, `machine:path`, or the name of one known directory. Raises `Failure`."""
    machine, colon, path = name.partition(":")
    if colon and machine and machine in machines:
        return DirectoryChoice(machine, path or "~")
    if name.startswith(("~", "/", ".")):
        if not os.path.isdir(folder := _absolute(name, base)):  # noqa: PTH112 - it never raises
            raise Failure(f"no directory {row_text(name)}")
        return DirectoryChoice("", folder)
    named = [place for place in known if PurePosixPath(place.workspace).name == name]
    if len(named) != 1:
        raise Failure(
            f"@{row_text(name)} names {'several directories' if named else 'no directory'}"
        )
    return named[0]


def place_popup(word: Word, known: Sequence[DirectoryChoice], base: str) -> Popup:
    query = mentioned(word.text)
    if query.startswith(("~", "/", ".")):
        choices = _folders(query, base)
    else:
        names = [place_name(*place) for place in known]
        choices = [MenuItem(mention(name), name) for name in names if query.lower() in name.lower()]
    return Popup(word, choices, "directory" if choices else "no directory matches")


def _folders(query: str, base: str) -> list[MenuItem]:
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
    paths = [f"{parent or '.' * (not slash)}/{name}".rstrip("/") + "/" for name in names[:_BROWSED]]
    return [MenuItem(mention(path), path) for path in paths]


def _absolute(path: str, base: str) -> str:
    is_home = path == "~" or path.startswith("~/")
    return os.path.normpath(home_directory() / path[2:] if is_home else Path(base, path))
