"""The user's progress through a card: the selected row, and a question's answers so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

from protocol.control.asks import Answer, Ask, Permission, Plan, Question, QuestionItem, rejection

_ANSWER_KINDS = {"allow": "allow_once", "allow_always": "allow_always", "reject": "reject_once"}
"""The kind of permission option that each action in the key table chooses."""


class CardRow(NamedTuple):
    label: str
    about: str = ""
    answer: Answer | None = None
    """What choosing the row sends. None for a question's option, which is only part of an answer.
    """
    action: str = ""
    """The action whose key chooses it."""


@dataclass
class CardState:
    """The state of the card for one ask."""

    ask: Ask
    cursor: int | None = None
    """The selected row. None until the user moves to one, so that a stray Enter answers nothing."""
    takes_draft: bool = False
    """Whether the draft was begun at this card. A draft begun earlier is still a prompt."""
    number: int = 0
    """The index of the question being answered, when the ask has several."""
    ticked: set[int] = field(default_factory=set)
    answers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)

    @property
    def item(self) -> QuestionItem:
        """The question that is being answered."""
        if not isinstance(self.ask, Question):
            return QuestionItem()
        items = self.ask.questions
        return items[self.number] if items else QuestionItem(prompt=self.ask.title)

    @property
    def rows(self) -> list[CardRow]:
        if isinstance(self.ask, Permission):
            return _permission_rows(self.ask)
        if isinstance(self.ask, Plan):
            return [
                CardRow("Accept", "", Answer(accept=True), "allow"),
                CardRow("Reject", "", Answer(reject=True), "reject"),
            ]
        rows = [CardRow(option.label, option.description) for option in self.item.options]
        return rows or [CardRow("OK")]

    def move(self, step: int) -> None:
        """Move the cursor. It enters at the first row going down, or the last going up."""
        last = max(len(self.rows) - 1, 0)
        if self.cursor is None:
            self.cursor = 0 if step > 0 else last
        else:
            self.cursor = max(min(self.cursor + step, last), 0)

    def choose(self, index: int) -> Answer | None:
        """Choose a row, or tick one of several. Return the answer once it is complete."""
        if not 0 <= index < len(self.rows):
            return None
        self.cursor = index
        if not self.item.allow_multiple:
            return self.confirm()
        self.ticked ^= {index}
        return None

    def confirm(self, text: str = "") -> Answer | None:
        """Answer with the chosen rows, or with `text` and any ticked rows.

        Return None if there is another question to go.
        """
        chosen = self.ticked or (set() if text or self.cursor is None else {self.cursor})
        if not isinstance(self.ask, Question):
            return next((row.answer for n, row in enumerate(self.rows) if n in chosen), None)
        if not self.ask.questions:
            return Answer(skip=True, reason=text) if text else Answer()
        item = self.item
        if chosen:
            self.answers[item.id] = tuple(o.id for n, o in enumerate(item.options) if n in chosen)
        if text:
            self.texts[item.id] = text
        self.cursor, self.ticked = None, set()
        if self.number + 1 < len(self.ask.questions):
            self.number += 1
            return None
        return Answer(answers=dict(self.answers) or None, texts=dict(self.texts) or None)


def _permission_rows(ask: Permission) -> list[CardRow]:
    actions = {ask.option_of_kind(kind): action for action, kind in _ANSWER_KINDS.items()}
    rows = [
        CardRow(
            each.name or each.kind.replace("_", " "),
            "",
            Answer(each.option_id),
            actions.get(each, ""),
        )
        for each in ask.options_in_order()
    ]
    if not ask.option_of_kind("reject_once"):
        rows.append(CardRow("Reject this once", "", rejection(ask), "reject"))
    return rows
