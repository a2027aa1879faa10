"""`@` mentions of files: finding one at the cursor, ranking paths for it, and quoting it."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from craze.tui.state.draft import Draft
from craze.tui.state.popups import MenuItem, Popup, Word, word_at_cursor

OFFERED = 100
_SCORED = 1500
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_OPEN_QUOTE = re.compile(r'(?<!\S)@"(?:[^"\\\n]|\\.)*\Z')


@dataclass(frozen=True, eq=False)
class FileIndex:
    """The workspace's paths, prepared for searching."""

    lines: str
    """Every file and folder, one to a line, shortest first. One regex can search them all quickly.
    """
    note: str = ""

    @classmethod
    def of(cls, files: Iterable[str], note: str = "") -> "FileIndex":
        paths = {path for path in files if not _UNFIT.search(path)}
        for path in list(paths):
            while (path := path[: path.rfind("/", 0, -1) + 1]) and path not in paths:
                paths.add(path)
        return cls("\n".join(sorted(sorted(paths), key=len)), note)


def mention_at_cursor(draft: Draft) -> Word | None:
    if quoted := _OPEN_QUOTE.search(draft.text, max(draft.cursor - 4096, 0), draft.cursor):
        return Word(quoted.start(), draft.cursor, quoted.group())
    word = word_at_cursor(draft)
    is_closed = word.text.startswith('@"')
    return word if word.text[:1] == "@" and draft.cursor > word.start and not is_closed else None


def mentioned_path(word: str) -> str:
    """Return the path in a complete or half-typed mention."""
    if word.startswith('@"'):
        return re.sub(r'\\(.)|"$', lambda match: match[1] or "", word[2:])
    return word[1:]


def mention(path: str) -> str:
    """Return the text that mentions `path`, quoted if need be."""
    if re.search(r'[\s"\\]', path):
        return '@"' + re.sub(r'["\\]', r"\\\g<0>", path) + '" '
    return f"@{path} "


def kept_open(pick: str) -> str:
    """Return a folder's mention without its ending, so that completion goes on inside it.

    A file's mention is returned unchanged.
    """
    begun = pick.rstrip(" ").removesuffix('"')
    return begun if begun.endswith("/") else pick


def file_popup(word: Word, index: FileIndex | None) -> Popup:
    if index is None:
        return Popup(word, (), "searching…")
    if not index.lines:
        return Popup(word, (), index.note or "no files here")
    choices, more = _choices(index, mentioned_path(word.text))
    return Popup(word, choices, index.note if choices else "nothing matches", more)


@lru_cache(maxsize=4)
def _choices(index: FileIndex, query: str) -> tuple[list[MenuItem], int]:
    """Return the best matches for `query`, and how many more there are."""
    folder = query[: query.rfind("/") + 1].removeprefix("./")
    name = query.rpartition("/")[2].lower()
    steps = "".join(rf"[^{re.escape(char)}\n]*+{re.escape(char)}" for char in name[:256])
    found = re.findall(rf"(?im)^{re.escape(folder)}(?=.){steps}.*", index.lines)
    shortlist = set(found[:_SCORED])
    if name and len(found) > _SCORED:
        named = re.findall(rf"(?im)^.*/{re.escape(name)}[^/\n]*/?$", "\n".join(found))
        shortlist.update(named[:OFFERED])
    best = sorted(shortlist, key=lambda path: _rank(path[len(folder) :], name))[:OFFERED]
    return [MenuItem(mention(path), _visible(path)) for path in best], len(found) - len(best)


def _rank(path: str, query: str) -> tuple[bool, int, int, str]:
    """Return a sort key: prefixes of the name first, then the fewest jumps, then the shortest."""
    lower = path.lower()
    if not query:
        return "/" in path[:-1], path[:-1].count("/"), 0, lower
    name = lower.rstrip("/").rpartition("/")[2]
    return (
        not name.startswith(query),
        min(_jumps(lower, query), _jumps(name, query)),
        len(path),
        path,
    )


def _jumps(path: str, query: str) -> int:
    """Score how scattered `query` is in `path`. A jump into the middle of a word costs most."""
    cost, at = 0, max(path.find(query), 0)
    for number, char in enumerate(query):
        if (found := path.find(char, at)) < 0:
            return 3 * len(query)
        if found != at or not number:
            cost += 3 if found and path[found - 1].isalnum() else 1
        at = found + 1
    return cost


def _visible(path: str) -> str:
    """Spell out invisible format characters, which could disguise a file's name."""
    if path.isascii():
        return path
    return "".join(f"<U+{ord(c):04X}>" if unicodedata.category(c) == "Cf" else c for c in path)
