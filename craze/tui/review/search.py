"""`ReviewSearch`: finding text in a review's lines and paths, in folded files too."""

import re
from typing import NamedTuple

from craze.tui.review.rows import CodeRow, FileRow, ReviewRow
from craze.tui.review.view import ReviewView
from craze.tui.state.draft import Draft


class _Match(NamedTuple):
    """A line that has the text. With the defaults, it is the file's path that has it."""

    file: int
    hunk: int = -1
    line: int = -1


class ReviewSearch:
    def __init__(self, view: ReviewView) -> None:
        self._view = view
        self.query = Draft()
        self.is_typing = False
        self.note = ""
        """Such as `3 of 12`."""

    def begin(self) -> None:
        self.query, self.is_typing, self.note = Draft(), True, ""

    def end(self) -> None:
        self.query, self.is_typing, self.note = Draft(), False, ""

    def ranges(self, text: str) -> list[range]:
        """Return the characters of `text` that match."""
        matches = self._pattern().finditer(text) if self.query.text else ()
        return [range(*match.span()) for match in matches]

    def step(self, direction: int) -> None:
        """Go to the next (1) or previous (-1) match, and round at the ends.

        While the query is being typed, the cursor stays if its own row matches.
        """
        view, matches = self._view, self._matches()
        self.note = "no match" if self.query.text else ""
        start, count, files = view.cursor, len(view.sections), {match.file for match in matches}
        for distance in range(count + 1) if matches else ():
            if (file := (start.file + distance * direction) % count) not in files:
                continue
            view.fold(view.sections[file].path, False)
            for at, row in list(enumerate(view.rows(file)))[::direction]:
                is_ahead = distance or (at - start.row) * direction + self.is_typing > 0
                if is_ahead and (found := [m for m in _places(file, row) if m in matches]):
                    view.cursor, view.range_start = start._replace(file=file, row=at), None
                    self.note = f"{matches[found[0]]} of {len(matches)}"
                    return

    def _pattern(self) -> re.Pattern[str]:
        """Case matters only if the query has a capital."""
        text = self.query.text
        return re.compile(re.escape(text), re.IGNORECASE if text == text.lower() else 0)

    def _matches(self) -> dict[_Match, int]:
        """Return each match with its number, from 1."""
        has_text, found = self._pattern().search, list[_Match]()
        for file, section in enumerate(self._view.sections if self.query.text else ()):
            found += [_Match(file)] if has_text(section.path) else []
            for hunk, each in enumerate(section.hunks):
                lines = enumerate(each.lines)
                found += [_Match(file, hunk, at) for at, line in lines if has_text(line.text)]
        return {match: number for number, match in enumerate(found, 1)}


def _places(file: int, row: ReviewRow) -> list[_Match]:
    if isinstance(row, CodeRow):
        return [_Match(file, row.hunk, line) for line in (row.old, row.new) if line is not None]
    return [_Match(file)] if isinstance(row, FileRow) else []
