"""Menu rows, and the popups that complete a word of a draft."""

from collections.abc import Sequence
from dataclasses import dataclass

from craze.tui.state.draft import Draft
from protocol.frozen import frozen


@frozen
class MenuItem:
    id: str
    label: str
    detail: str = ""
    tag: str = ""
    """Shown at the right edge."""
    dim: bool = False


@frozen
class Word:
    """A range of a draft's text."""

    start: int
    end: int
    text: str


@frozen
class Popup:
    """The completions for one word."""

    word: Word
    choices: Sequence[MenuItem]
    """Accepting a row writes its id in place of the word."""
    title: str = ""
    more: int = 0
    """How many matches were left out."""


@dataclass
class PopupCursor:
    """The highlighted row of a popup, and whether Esc hid it. Both reset when the word changes."""

    word: Word | None = None
    index: int = 0
    hidden: bool = False

    def over(self, popup: Popup | None) -> Popup | None:
        """Track `popup`, and return it unless the user has hidden it."""
        if (word := popup.word if popup else None) != self.word:
            self.word, self.index, self.hidden = word, 0, False
        if popup and self.index >= len(popup.choices):
            self.index = 0
        return None if self.hidden else popup

    def move(self, popup: Popup, step: int) -> None:
        self.index = moved(self.index, step, len(popup.choices))

    def hide(self) -> None:
        self.hidden = True


def moved(index: int, step: int, count: int) -> int:
    """Return `index` moved by `step`. A single step wraps round, and a page stops at the end."""
    if abs(step) == 1:
        return (index + step) % max(count, 1)
    return max(min(index + step, count - 1), 0)


def word_at_cursor(draft: Draft) -> Word:
    text, start, end = draft.text, draft.cursor, draft.cursor
    while start > 0 and not text[start - 1].isspace():
        start -= 1
    while end < len(text) and not text[end].isspace():
        end += 1
    return Word(start, end, text[start:end])


def complete(draft: Draft, word: Word, text: str) -> None:
    """Write `text` over `word`, without doubling the space after it."""
    has_space = text.endswith(" ") and draft.text[word.end : word.end + 1] == " "
    draft.replace(word.start, word.end + has_space, text)


def matching(choices: Sequence[MenuItem], query: str) -> list[MenuItem]:
    """Return the rows whose label or id contains `query` in any case.

    An exact match comes first, so that Enter runs what was typed, and then those that begin so.
    """
    query = query.lower()

    def names(choice: MenuItem) -> list[str]:
        return [name.lower().strip().lstrip("/") for name in (choice.label, choice.id)]

    def rank(choice: MenuItem) -> tuple[bool, bool]:
        return query not in names(choice), not any(n.startswith(query) for n in names(choice))

    found = [choice for choice in choices if any(query in name for name in names(choice))]
    return sorted(found, key=rank)
