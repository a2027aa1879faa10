"""Working through a question card."""

from dataclasses import dataclass, field

from protocol.control.asks import Answer, Question, QuestionItem


@dataclass
class Picks:
    question: Question
    number: int = 0
    cursor: int = 0
    ticked: set[int] = field(default_factory=set)
    answers: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def item(self) -> QuestionItem:
        items = self.question.questions
        return items[self.number] if items else QuestionItem(prompt=self.question.title)

    def move(self, step: int) -> None:
        self.cursor = (self.cursor + step) % max(len(self.item.options), 1)

    def toggle(self) -> None:
        if self.item.allow_multiple and self.item.options:
            self.ticked ^= {self.cursor}

    def pick(self, index: int) -> Answer | None:
        """Choose an option by its place. Returns the answer once every question has one."""
        if not 0 <= index < len(self.item.options):
            return None
        self.cursor = index
        self.toggle()
        return None if self.item.allow_multiple else self.confirm()

    def confirm(self) -> Answer | None:
        item = self.item
        chosen = self.ticked if item.allow_multiple else {self.cursor}
        if self.question.questions:
            ids = (option.id for index, option in enumerate(item.options) if index in chosen)
            self.answers[item.id] = tuple(ids)
        if self.number + 1 >= len(self.question.questions):
            return Answer(answers=dict(self.answers))
        self.number, self.cursor, self.ticked = self.number + 1, 0, set()
        return None
