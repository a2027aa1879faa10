"""Rendering changes as numbered, coloured lines: a tool's edit, or a whole git patch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from craze.system.units import counted
from craze.tui.text.spans import DIM, ERR, FAINT, OK, PLAIN, Line, Style, clip, pad
from craze.tui.text.wrap import breaks, text_lines, wrap
from protocol.control.tools import Diff
from protocol.text import KIB, size

_CONTEXT = 2
_WIDEST = 140
_STYLES = {"+": Style("ok", "added"), "-": Style("err", "removed")}
FILE = Style("accent", bold=True)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_NOTES = {
    "new file": "new",
    "deleted file": "deleted",
    "new mode": "mode changed",
    "Binary files": "binary",
}


class DiffLine(NamedTuple):
    number: int
    sign: str
    text: str


@lru_cache(maxsize=32)
def hunks(diff: Diff) -> list[list[DiffLine]]:

    old, new = (text_lines(text) if text else [] for text in (diff.old_text, diff.new_text))
    found = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        hunk: list[DiffLine] = []
        for tag, old_start, old_end, new_start, new_end in group:
            if tag != "equal":
                hunk += [DiffLine(at + 1, "-", old[at]) for at in range(old_start, old_end)]
            sign = " " if tag == "equal" else "+"
            hunk += [DiffLine(at + 1, sign, new[at]) for at in range(new_start, new_end)]
        found.append(hunk)
    return found


def tally(diffs: Iterable[Diff]) -> Line:
    """Render the total of lines added and removed."""
    added, removed = (
        sum(each) for each in zip(*((d.added, d.removed) for d in diffs), strict=True)
    )
    return tally_of(added, removed)


def tally_of(added: int, removed: int) -> Line:
    return (OK(f"+{added}"), DIM(" "), ERR(f"−{removed}"))


def diff_lines(diff: Diff, width: int, limit: int | None = None) -> tuple[list[Line], str]:
    """Return the diff's lines, and words for what was left out, such as "2 more hunks".

    With `limit`, only that many lines of the first hunk are rendered.
    """
    if diff.truncated:
        kib = max(size(diff.old_text), size(diff.new_text)) / KIB
        return [(DIM(f"diff too large ({kib:.0f} KiB)"),)], ""
    if not (every := hunks(diff)):
        return [], ""
    shown = every if limit is None else [every[0][:limit]]
    digits = len(str(max(line.number for hunk in shown for line in hunk)))
    lines: list[Line] = []
    for hunk in shown:
        lines += [(FAINT("⋮".rjust(digits)),), *(numbered(line, digits, width) for line in hunk)]
    if more := len(every) - len(shown):
        return lines[1:], counted(more, "more hunk")
    more = len(every[0]) - len(shown[0])
    return lines[1:], counted(more, "more line") if more else ""


def numbered(line: DiffLine, digits: int, width: int) -> Line:
    """Render one line of a diff. Number 0, for the rest of a wrapped line, is left blank."""
    number, text = f"{line.number or '':>{digits}} ", f"{line.sign} {line.text}"
    if (style := _STYLES.get(line.sign)) is None:
        return clip((FAINT(number), DIM(text)), width)
    spans = clip((Style("dim", style.bg)(number), style(text)), width)
    return spans if len(text) + digits >= _WIDEST else pad(spans, min(width, _WIDEST), style)


@dataclass
class _File:
    """One file of a patch, as it is being parsed."""

    path: str
    notes: list[str] = field(default_factory=list)
    hunks: list[list[DiffLine]] = field(default_factory=list)
    old: int = 0
    new: int = 0
    """The number of the next line in the new file, as `old` is in the old one."""

    def handle(self, line: str) -> None:
        if start := _HUNK.match(line):
            self.old, self.new = map(int, start.groups())
            self.hunks.append([])
        elif not self.hunks:
            self._read_header(line)
        elif (sign := line[:1] or " ") != "\\":
            self.hunks[-1].append(DiffLine(self.old if sign == "-" else self.new, sign, line[1:]))
            self.old += sign != "+"
            self.new += sign != "-"

    def _read_header(self, line: str) -> None:
        if line.startswith("rename from "):
            self.notes.append(f"was {_unquoted(line.removeprefix('rename from '))}")
        elif line.startswith("rename to "):
            self.path = _unquoted(line.removeprefix("rename to "))
        self.notes += [word for start, word in _NOTES.items() if line.startswith(start)]


def patch_lines(patch: str, width: int) -> list[Line]:
    """Render a git patch. Long lines wrap, since a reviewer must see all of them."""
    files: list[_File] = []
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            # It names the file twice, unless a rename follows.
            both = line.removeprefix("diff --git ")
            files.append(_File(_unquoted(both[: len(both) // 2]).removeprefix("a/")))
        elif files:
            files[-1].handle(line)
    return [line for file in files for line in ((), *_file_lines(file, width))][1:]


def _file_lines(file: _File, width: int) -> list[Line]:
    every = [line for hunk in file.hunks for line in hunk]
    signs = [line.sign for line in every]
    counts = (PLAIN("  "), *tally_of(signs.count("+"), signs.count("-"))) if every else ()
    notes = (DIM(f"  {note}") for note in file.notes)
    lines = wrap((FILE(file.path), *counts, *notes), width)
    digits = len(str(max((line.number for line in every), default=0)))
    for index, hunk in enumerate(file.hunks):
        lines += [(FAINT("⋮".rjust(digits)),)] if index else []
        lines += [row for line in hunk for row in _rows(line, digits, width)]
    return lines


def _rows(line: DiffLine, digits: int, width: int) -> list[Line]:
    text, room = "".join(text_lines(line.text)), width - digits - 3
    ends = [len(text)] if text.isascii() and len(text) <= room else breaks(text, room)
    return [
        numbered(
            DiffLine(0 if start else line.number, line.sign, text[start:end].rstrip()),
            digits,
            width,
        )
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _unquoted(path: str) -> str:
    """Decode a path that git has quoted as a C string."""
    if not (path.startswith('"') and path.endswith('"')):
        return path
    raw = re.sub(rb"\\([0-3][0-7]{2})", lambda octal: bytes([int(octal[1], 8)]), path.encode())
    return re.sub(r'\\(["\\])', r"\1", raw[1:-1].decode("utf-8", "replace"))
