"""A git patch as numbered, coloured lines. Long ones wrap, since a review must see all of them."""

import re
from dataclasses import dataclass, field

from craze.tui.text.diffs import DiffLine, numbered, tally_of
from craze.tui.text.spans import DIM, FAINT, PLAIN, Line, Style
from craze.tui.text.wrap import breaks, text_lines, wrap

FILE = Style("accent", bold=True)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_REMARKS = {
    "new file": "new",
    "deleted file": "deleted",
    "new mode": "mode changed",
    "Binary files": "binary",
}


@dataclass
class _File:
    path: str
    remarks: list[str] = field(default_factory=list)
    hunks: list[list[DiffLine]] = field(default_factory=list)
    old: int = 0
    new: int = 0
    """The next line's number on each side."""

    def take(self, line: str) -> None:
        if start := _HUNK.match(line):
            self.old, self.new = map(int, start.groups())
            self.hunks.append([])
        elif not self.hunks:
            self._take_header(line)
        elif (sign := line[:1] or " ") != "\\":
            self.hunks[-1].append(DiffLine(self.old if sign == "-" else self.new, sign, line[1:]))
            self.old += sign != "+"
            self.new += sign != "-"

    def _take_header(self, line: str) -> None:
        if line.startswith("rename from "):
            self.remarks.append(f"was {_unquoted(line.removeprefix('rename from '))}")
        elif line.startswith("rename to "):
            self.path = _unquoted(line.removeprefix("rename to "))
        self.remarks += [word for start, word in _REMARKS.items() if line.startswith(start)]


def patch_lines(patch: str, width: int) -> list[Line]:
    files: list[_File] = []
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            # It names the file twice, unless a rename follows.
            both = line.removeprefix("diff --git ")
            files.append(_File(_unquoted(both[: len(both) // 2]).removeprefix("a/")))
        elif files:
            files[-1].take(line)
    return [line for file in files for line in ((), *_file_lines(file, width))][1:]


def _file_lines(file: _File, width: int) -> list[Line]:
    every = [line for hunk in file.hunks for line in hunk]
    signs = [line.sign for line in every]
    counts = (PLAIN("  "), *tally_of(signs.count("+"), signs.count("-"))) if every else ()
    remarks = (DIM(f"  {remark}") for remark in file.remarks)
    lines = wrap((FILE(file.path), *counts, *remarks), width)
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
    """git writes an unusual name as a C string."""
    if not (path.startswith('"') and path.endswith('"')):
        return path
    raw = re.sub(rb"\\([0-3][0-7]{2})", lambda octal: bytes([int(octal[1], 8)]), path.encode())
    return re.sub(r'\\(["\\])', r"\1", raw[1:-1].decode("utf-8", "replace"))
