"""`HunkText`: a hunk's lines in colour, with each changed line paired to the one that it replaced.

Nothing is worked out until a line is asked for, so a review costs only what is drawn.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate, groupby, zip_longest
from typing import NamedTuple

from craze.client.display.lexers import language_of
from craze.tui.text.code import highlighted
from craze.tui.text.spans import DIM, FAINT, PLAIN, Line, plain
from craze.workspace.diffs.patch import PatchLine

LONGEST_LINE = 10_000
_BLOCK_LINES = 200
"""How many lines are given to the lexer at once."""
_MOST_ALIGNED = 200
"""A longer run of changed lines is paired in order, without comparing them."""
_LOOKAHEAD = 8
_MOST_TOKENS = 400
_LEAST_LIKENESS = 0.4
_TOKEN = re.compile(r"\w+|\s+|.")
_WORD = re.compile(r"\w+")
_HIDDEN = re.compile(
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060\u2066-\u2069\ufeff\ud800-\udfff"
    r"\xad\u034f\u061c\u115f\u1160\u180e\u200e\u200f\u2061-\u2064\u206a-\u206f\u3164\uffa0"
    r"\U000e0000-\U000e01ef]"
    # Emoji and some scripts need a joiner or a variation selector, but never after ASCII.
    r"|(?<![^\x00-\x7f\u200c\u200d\ufe00-\ufe0e])[\u200c\u200d\ufe00-\ufe0f]"
)
_QUOTES = '"""'


class LinePair(NamedTuple):
    """The indexes, in a hunk, of two lines that stand side by side. Either may be missing."""

    old: int | None
    new: int | None


class HunkText:
    def __init__(self, path: str, lines: Sequence[PatchLine]) -> None:
        self._path, self._lines = path, lines
        self._blocks: dict[tuple[str, int], dict[int, Line]] = {}
        self._styled: dict[int, Line] = {}

    @cached_property
    def pairs(self) -> list[LinePair]:
        """The hunk as two columns. An unchanged line is paired with itself."""
        pairs: list[LinePair] = []
        signs = [line.sign for line in self._lines]
        for is_unchanged, group in groupby(range(len(signs)), lambda at: signs[at] == " "):
            run = list(group)
            if is_unchanged:
                pairs += [LinePair(at, at) for at in run]
            else:
                removed, added = ([at for at in run if signs[at] == sign] for sign in "-+")
                pairs += self._aligned(removed, added)
        return pairs

    def text(self, index: int) -> str:
        """Return a line as it is shown. A carriage return shows only if some lines lack one."""
        text = self._lines[index].text
        return visible(text.removesuffix("\r") if self._is_all_crlf else text)

    def styled(self, index: int) -> Line:
        """Return a line with its syntax in colour, and its changed words on another background."""
        if index not in self._styled:
            line, sign = self._coloured(index), self._lines[index].sign
            if sign != " " and (other := self._partners.get(index)) is not None:
                old, new = sorted((index, other))
                words = changed_words(self.text(old), self.text(new))[sign == "+"]
                line = marked_characters(line, words, f"{TINTS[sign]}_word")
            if (rest := len(self._lines[index].text) - LONGEST_LINE) > 0:
                line = (*line, DIM(f" … and {rest:,} more characters, which craze diff prints"))
            if self._lines[index].lacks_newline:
                line = (*line, FAINT(" (no final newline)"))
            self._styled[index] = line
        return self._styled[index]

    @cached_property
    def _is_all_crlf(self) -> bool:
        return all(line.text.endswith("\r") or line.lacks_newline for line in self._lines)

    @cached_property
    def _partners(self) -> dict[int | None, int | None]:
        return dict(self.pairs) | {new: old for old, new in self.pairs}

    def _aligned(self, removed: list[int], added: list[int]) -> Iterator[LinePair]:
        """Pair each removed line with the next added one that is like it, and the rest in order."""
        old_from = new_from = 0
        if removed and added and len(removed) + len(added) <= _MOST_ALIGNED:
            words = {at: set(_WORD.findall(self.text(at))) for at in (*removed, *added)}
            for old, index in enumerate(removed):
                near = range(new_from, min(new_from + _LOOKAHEAD, len(added)))
                scores = {new: _likeness(words[index], words[added[new]]) for new in near}
                if scores and scores[new := max(near, key=scores.__getitem__)] >= _LEAST_LIKENESS:
                    yield from _in_order(removed[old_from:old], added[new_from:new])
                    yield LinePair(index, added[new])
                    old_from, new_from = old + 1, new + 1
        yield from _in_order(removed[old_from:], added[new_from:])

    def _coloured(self, index: int) -> Line:
        """Lex the old and the new text apart, since only each by itself is valid code."""
        left_out = "+" if self._lines[index].sign == "-" else "-"
        start = index - index % _BLOCK_LINES
        if (left_out, start) not in self._blocks:
            block = range(start, min(start + _BLOCK_LINES, len(self._lines)))
            texts = {at: self.text(at) for at in block if self._lines[at].sign != left_out}
            lines = _syntax(list(texts.values()), language_of(self._path))
            self._blocks[left_out, start] = dict(zip(texts, lines, strict=True))
        return self._blocks[left_out, start][index]


TINTS = {"+": "added", "-": "removed", " ": ""}
"""The background of each kind of line."""


def visible(text: str) -> str:
    """Return `text` with tabs expanded, and with what a terminal would obey or hide spelled out.

    Other views strip such characters. A reviewer has to see that they are in the file.
    """
    return _HIDDEN.sub(_spelled, text[:LONGEST_LINE]).expandtabs(4)


def _spelled(match: re.Match[str]) -> str:
    code = ord(match.group())
    return chr(0x2400 + code) if code < 0x20 else f"<U+{code:04X}>"  # U+2400 on are ␀, ␁ and so on.


def changed_words(old: str, new: str) -> tuple[list[range], list[range]]:
    """Return the characters that differ in each line, or none if they have little in common."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    if max(len(before), len(after)) > _MOST_TOKENS:
        return [], []
    old_at, new_at = ([0, *accumulate(map(len, tokens))] for tokens in (before, after))
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    kept = sum(len("".join(before[a:b]).strip()) for tag, a, b, _, _ in steps if tag == "equal")
    if kept < _LEAST_LIKENESS * min(len(old.strip()), len(new.strip())):
        return [], []
    changes = [step for step in steps if step[0] != "equal"]
    return (
        _merged(old, (range(old_at[a], old_at[b]) for _, a, b, _, _ in changes)),
        _merged(new, (range(new_at[a], new_at[b]) for _, _, _, a, b in changes)),
    )


def marked_characters(line: Line, ranges: Iterable[range], role: str) -> Line:
    """Give the characters in `ranges` another background."""
    if not (chosen := {at for each in ranges for at in each}):
        return line
    spans, start = [], 0
    for span in line:
        for is_chosen, run in groupby(range(start, start + len(span.text)), chosen.__contains__):
            at = list(run)
            style = span.style._replace(bg=role) if is_chosen else span.style
            spans.append(style(span.text[at[0] - start : at[-1] + 1 - start]))
        start += len(span.text)
    return tuple(spans)


def _merged(text: str, ranges: Iterable[range]) -> list[range]:
    """Join the ranges that only spaces part, so that a changed phrase is marked as one."""
    merged: list[range] = []
    for each in filter(None, ranges):
        if merged and not text[merged[-1].stop : each.start].strip():
            merged[-1] = range(merged[-1].start, each.stop)
        else:
            merged.append(each)
    return merged


def _in_order(removed: Sequence[int], added: Sequence[int]) -> Iterator[LinePair]:
    return (LinePair(old, new) for old, new in zip_longest(removed, added))


def _likeness(old: set[str], new: set[str]) -> float:
    return 2 * len(old & new) / max(len(old) + len(new), 1)


def _syntax(texts: list[str], language: str) -> list[Line]:
    """Highlight lines from the middle of a file. What the lexer leaves out is added plain."""
    opening = [_QUOTES] if language == "python" and _starts_in_a_docstring(texts) else []
    lines = highlighted("\n".join([*opening, *texts]), language)[len(opening) :]
    lines += [()] * (len(texts) - len(lines))
    return [
        (*line, PLAIN(text[len(plain(line)) :])) for line, text in zip(lines, texts, strict=True)
    ]


def _starts_in_a_docstring(texts: Sequence[str]) -> bool:
    """Return whether the first triple quote closes a string that began above these lines."""
    for before, text in zip(["", *texts], texts, strict=False):
        if _QUOTES in text:
            head, _, tail = text.partition(_QUOTES)
            is_opened = (head.strip() or before.strip()).endswith((":", "=", "(", ",", "f", "r"))
            return not tail.strip() and not is_opened
    return False
