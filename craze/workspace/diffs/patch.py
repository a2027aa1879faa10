"""A diff as files, hunks and numbered lines, and reading git's patches into them. No I/O."""

import codecs
import re
from dataclasses import replace
from typing import Literal, TypeAlias

from craze.workspace.checkpoints.changes import path_text
from protocol.frozen import frozen

FileStatus: TypeAlias = Literal["added", "modified", "deleted", "renamed"]
Side: TypeAlias = Literal["old", "new"]
LINK_MODE, SUBMODULE_MODE = "120000", "160000"

_FILE_START = re.compile(r"^diff --git ", re.M)
_HUNK_HEADER = re.compile(r"@@ -(\d{1,18})(?:,(\d{1,18}))? \+(\d{1,18})(?:,(\d{1,18}))? @@ ?(.*)")
_FILE_HEADER = re.compile(
    r"^(new file mode|deleted file mode|old mode|new mode|rename from|rename to|Binary files) (.*)",
    re.M,
)


@frozen
class PatchLine:
    sign: str
    """`+`, `-`, or a space for a line that both sides have."""
    old_number: int
    """0 for an added line."""
    new_number: int
    """0 for a removed line."""
    text: str
    """Without its newline. It is not yet safe for a terminal."""
    lacks_newline: bool = False
    """It ends a file that has no final newline."""


@frozen
class Hunk:
    """A side with no lines starts at the line before the change, as in git's own header."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int
    section: str
    """The heading that git found above the hunk, such as a function's first line."""
    lines: tuple[PatchLine, ...]


@frozen(kw_only=True)
class FileDiff:
    path: str
    """Relative to the checkout's root, as `path_text` gives it. Print it with `path_shown`."""
    old_path: str
    """The same as `path`, unless the file was renamed."""
    status: FileStatus
    is_binary: bool
    added: int
    removed: int
    old_mode: str = ""
    new_mode: str = ""
    old_blob: str = ""
    new_blob: str = ""
    """Modes and blob ids are empty for a side with no file, or if only a patch's text was read."""
    omitted: str = ""
    """Why the file's hunks are left out, such as `too large to show`."""
    hunks: tuple[Hunk, ...]

    @property
    def fingerprint(self) -> str:
        """A value that two diffs of a file share only if they show the same change."""
        return f"{self.old_mode} {self.old_blob} {self.new_mode} {self.new_blob}"

    def blob(self, side: Side) -> str:
        return self.old_blob if side == "old" else self.new_blob


def parse_patch(text: str) -> tuple[FileDiff, ...]:
    """Read a git patch. It may be cut short anywhere, and what precedes it is skipped."""
    return tuple(map(parse_file, _FILE_START.split(text)[1:]))


def parse_file(section: str) -> FileDiff:
    """Read one file of a patch, from just after its `diff --git `."""
    header, *hunk_texts = section.removesuffix("\n").split("\n@@ ")
    hunks = tuple(filter(None, (_parse_hunk(f"@@ {each}") for each in hunk_texts)))
    signs = [line.sign for hunk in hunks for line in hunk.lines]
    names, facts = header.partition("\n")[0], dict(_FILE_HEADER.findall(header))
    path = _unquoted(names[: len(names) // 2]).removeprefix("a/")  # It is named twice.
    return FileDiff(
        path=_unquoted(facts.get("rename to", "")) or path,
        old_path=_unquoted(facts.get("rename from", "")) or path,
        status=_status_of(facts),
        is_binary="Binary files" in facts,
        added=signs.count("+"),
        removed=signs.count("-"),
        old_mode=facts.get("old mode") or facts.get("deleted file mode", ""),
        new_mode=facts.get("new mode") or facts.get("new file mode", ""),
        hunks=hunks,
    )


def _status_of(facts: dict[str, str]) -> FileStatus:
    if "rename to" in facts:
        return "renamed"
    if "new file mode" in facts:
        return "added"
    return "deleted" if "deleted file mode" in facts else "modified"


def _parse_hunk(text: str) -> Hunk | None:
    header, *rows = text.split("\n")
    if (found := _HUNK_HEADER.match(header)) is None:
        return None
    old_start, old_count, new_start, new_count = (int(each or 1) for each in found.groups()[:4])
    old, new = old_start, new_start
    lines: list[PatchLine] = []
    for row in rows:
        if (sign := row[:1] or " ") == "\\":
            lines[-1:] = [replace(line, lacks_newline=True) for line in lines[-1:]]
            continue
        lines.append(PatchLine(sign, 0 if sign == "+" else old, 0 if sign == "-" else new, row[1:]))
        old += sign != "+"
        new += sign != "-"
    return Hunk(old_start, old_count, new_start, new_count, found[5], tuple(lines))


def _unquoted(path: str) -> str:
    """Decode a path that git has quoted as a C string."""
    if not re.fullmatch(r'"([^"\\]|\\["\\abfnrtv]|\\[0-3][0-7]{2})*"', path):
        return path
    as_latin = codecs.decode(path[1:-1].encode(errors="replace"), "unicode_escape")
    return path_text(as_latin.encode("latin-1"))


def split_lines(content: bytes) -> list[bytes]:
    """A file's lines as git counts them, each with its newline."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)
