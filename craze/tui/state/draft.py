"""`Draft`: text being typed, the edits that keys make to it, and the prompt that it becomes.

A chip is a label in the text, such as `[Image #1]`, that stands for an attached file. The cursor
treats it as one character.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from craze.client.prompting import image_mark
from craze.system.terminal_text import cells, cut_cells, strip_controls
from craze.tui.events import Input, Key, Paste
from craze.tui.keymap import Keymap
from protocol.text import KIB, size

_UNDO_STEPS = 100
_NEXT_WORD = re.compile(r"\W*\w*")
_LONGEST_GRAPHEME = 32
_IMAGE = "[Image #"
_CHIP = re.compile(r"\[(?:Image|Pasted) #[^][]*\]")


@dataclass
class Draft:
    text: str = ""
    cursor: int = 0
    chips: dict[str, str] = field(default_factory=dict)
    """The path of the file that each chip stands for."""
    _earlier: list[tuple[str, int]] = field(default_factory=list, compare=False, repr=False)

    @classmethod
    def of(cls, text: str) -> "Draft":
        return cls(text, len(text))

    def set(self, text: str) -> None:
        self.replace(0, len(self.text), text)

    def insert(self, text: str) -> None:
        self.replace(self.cursor, self.cursor, text)

    def replace(self, start: int, end: int, text: str) -> None:
        """Replace a range of the text. The letters of one word make a single undo step."""
        continues_a_word = start == end and text.isalnum() and len(text) == 1
        if not (continues_a_word and self._earlier):
            self._earlier = [*self._earlier[-_UNDO_STEPS:], (self.text, self.cursor)]
        self.text, self.cursor = self.text[:start] + text + self.text[end:], start + len(text)

    def handle(self, event: Input, keys: Keymap) -> bool:
        """Apply a key or a paste, as a one-line field does. Return whether it was used."""
        if isinstance(event, Paste):
            self.insert(" ".join(pasted_text(event.text).strip().split("\n")))
            return True
        return isinstance(event, Key) and self.press(event, keys)

    def press(self, key: Key, keys: Keymap) -> bool:
        if key.text:
            self.insert(key.text)
            return True
        return keys.dispatch(key, self._edits())

    def move_line(self, step: int) -> bool:
        """Move to the same column one line up or down. Return False if there is no such line."""
        start, end = self._line_start(), self._line_end()
        is_at_edge = start == 0 if step < 0 else end == len(self.text)
        if is_at_edge:
            return False
        column = cells(self.text[start : self.cursor].replace("\t", " "))
        self.cursor = start - 1 if step < 0 else end + 1
        line = self.text[self._line_start() : self._line_end()].replace("\t", " ")
        self.cursor = self._line_start() + len(cut_cells(line, column, ""))
        return True

    def _edits(self) -> dict[str, Callable[[], object]]:
        return {
            "char_left": lambda: self._go(self._before()),
            "char_right": lambda: self._go(self._after()),
            "word_left": lambda: self._go(self._word_before()),
            "word_right": lambda: self._go(self._word_after()),
            "line_start": lambda: self._go(self._line_start()),
            "line_end": lambda: self._go(self._line_end()),
            "line_up": lambda: self.move_line(-1),
            "line_down": lambda: self.move_line(1),
            "erase_left": lambda: self._erase(self._before()),
            "erase_right": lambda: self._erase(self._after()),
            "erase_word_left": lambda: self._erase(self._word_before()),
            "erase_word_right": lambda: self._erase(self._word_after()),
            "erase_to_start": lambda: self._erase(min(self._line_start(), self._before())),
            "erase_to_end": lambda: self._erase(max(self._line_end(), self._after())),
            "undo": self._undo,
            # Ctrl+C and Ctrl+D edit as in a shell. They reach a draft only while it has text.
            "interrupt": lambda: self.replace(0, len(self.text), ""),
            "quit": lambda: self._erase(self._after()),
        }

    def _go(self, index: int) -> None:
        self.cursor = index

    def _erase(self, to: int) -> None:
        if to != self.cursor:
            self.replace(min(to, self.cursor), max(to, self.cursor), "")

    def _undo(self) -> None:
        if self._earlier:
            self.text, self.cursor = self._earlier.pop()

    def _line_start(self) -> int:
        return self.text.rfind("\n", 0, self.cursor) + 1

    def _line_end(self) -> int:
        return (self.text + "\n").find("\n", self.cursor)

    def _before(self) -> int:
        """Return where the chip or the grapheme before the cursor starts."""
        chip = next((each for each in self.chips if self.text.endswith(each, 0, self.cursor)), "")
        near = graphemes(self.text[max(self.cursor - _LONGEST_GRAPHEME, 0) : self.cursor])
        return self.cursor - len(chip or "".join(near[-1:]))

    def _after(self) -> int:
        chip = next((each for each in self.chips if self.text.startswith(each, self.cursor)), "")
        near = graphemes(self.text[self.cursor : self.cursor + _LONGEST_GRAPHEME])
        return self.cursor + len(chip or "".join(near[:1]))

    def _word_before(self) -> int:
        return min(self.cursor - _word_length(self.text[: self.cursor][::-1]), self._before())

    def _word_after(self) -> int:
        return max(self.cursor + _word_length(self.text[self.cursor :]), self._after())


def edits_instead_of_leaving(key: Key, keys: Keymap, draft: Draft | None) -> bool:
    """Return whether `key` is Ctrl+C or Ctrl+D, pressed while `draft` has text."""
    return bool(draft and draft.text) and (keys.means(key, "interrupt") or keys.means(key, "quit"))


def pasted_text(text: str) -> str:
    """Return `text` with plain newlines, and no control characters but those and tabs."""
    return strip_controls(text.replace("\r\n", "\n").replace("\r", "\n"))


def graphemes(text: str) -> list[str]:
    if text.isascii():
        return list(text)
    import wcwidth

    return list(wcwidth.iter_graphemes(text))


def _word_length(text: str) -> int:
    match = _NEXT_WORD.match(text)
    return match.end() if match else 0


class OutgoingPrompt(NamedTuple):
    text: str
    images: tuple[str, ...] = ()


def image_chips(draft: Draft) -> list[str]:
    """Return the image chips that are still in the text, in the order of their numbers."""
    return [chip for chip in draft.chips if chip.startswith(_IMAGE) and chip in draft.text]


def add_image(draft: Draft, path: str) -> None:
    _add_chip(draft, f"{_IMAGE}{_next_number(draft, _IMAGE)}]", path)


def add_long_paste(draft: Draft, path: str, text: str) -> None:
    _add_chip(draft, f"[Pasted #{_next_number(draft, '[Pasted')} · {size(text) // KIB} KiB]", path)


def append_draft(draft: Draft, other: Draft) -> None:
    """Add `other` to `draft` on a new line.

    Both number their chips from 1, so those of `other` get new numbers and keep their own files.
    """
    renamed = {}
    for chip, path in other.chips.items():
        kind = chip.partition("#")[0]
        renamed[chip] = re.sub(r"#\d+", f"#{_next_number(draft, kind)}", chip)
        draft.chips[renamed[chip]] = path
    text = _CHIP.sub(lambda match: renamed.get(match[0], match[0]), other.text)
    draft.set(f"{draft.text}\n{text}")


def prompt_of(draft: Draft, *, images_as_paths: bool = False) -> OutgoingPrompt:
    """Return the text and images to send. With `images_as_paths`, the text names the files.

    Images are renumbered from 1, since the agent never sees those that were deleted.
    """
    text, images = draft.text.strip(), image_chips(draft)
    for number, chip in enumerate(images, 1):
        mark = image_mark(number, draft.chips[chip], is_attached=not images_as_paths)
        text = text.replace(chip, mark)
    for chip, path in draft.chips.items():
        if not chip.startswith(_IMAGE):
            text = text.replace(chip, f"[Pasted text: {path}]")
    return OutgoingPrompt(
        text, () if images_as_paths else tuple(draft.chips[chip] for chip in images)
    )


def _next_number(draft: Draft, kind: str) -> int:
    return 1 + sum(chip.startswith(kind) for chip in draft.chips)


def _add_chip(draft: Draft, chip: str, path: str) -> None:
    draft.chips[chip] = path
    draft.insert(chip)
