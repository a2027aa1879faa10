"""The asks that an agent puts to a person (permissions, questions, plans), and the answers."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from protocol.codec import Open, member
from protocol.control.tools import Diff, Todo
from protocol.frozen import frozen
from protocol.times import Time

AskKind: TypeAlias = Literal["permission", "question", "plan"]
AskOutcome: TypeAlias = Literal["", "answered", "cancelled", "turn_ended", "closing", "automatic"]
EndedBy: TypeAlias = Literal["", "client", "policy", "cancel", "turn", "call", "close"]
"""What ended an ask. `call` means that the agent withdrew it, or died."""
Answers: TypeAlias = Mapping[str, tuple[str, ...] | None]
"""The ids of the chosen options, by question id."""
Texts: TypeAlias = Mapping[str, str]
"""The typed answers, by question id."""


@frozen
class PermissionOption:
    option_id: str = ""
    name: str = ""
    kind: str = ""
    """`allow_once`, `allow_always`, `reject_once` or `reject_always`."""


@frozen
class Permission:
    id: str = ""
    tool: str = ""
    options: tuple[PermissionOption, ...] = ()
    # What would run or change. Capability `askDetail`.
    command: str = ""
    diffs: tuple[Diff, ...] = ()

    @property
    def auto(self) -> bool:
        """Whether the host answers it by itself, as it may a question or a plan. It never does."""
        return False

    def option_of_kind(self, *kinds: str) -> PermissionOption | None:
        """An option of the first of `kinds` that is on offer."""
        return next((each for kind in kinds for each in self.options if each.kind == kind), None)

    def options_in_order(self) -> list[PermissionOption]:
        """The options in one order for every agent, so that "always" follows "once"."""
        order = {"allow_once": 0, "allow_always": 1, "reject_once": 2, "reject_always": 3}
        return sorted(self.options, key=lambda each: order.get(each.kind, len(order)))


@frozen
class QuestionOption:
    id: str = ""
    label: str = ""
    description: str = ""


@frozen
class QuestionItem:
    id: str = ""
    prompt: str = ""
    options: tuple[QuestionOption, ...] = ()
    allow_multiple: bool = False


@frozen
class Question:
    id: str = ""
    title: str = ""
    questions: tuple[QuestionItem, ...] = ()
    auto: bool = False
    answers: Answers | None = None


@frozen
class Plan:
    id: str = ""
    name: str = ""
    overview: str = ""
    plan: str = ""
    todos: tuple[Todo, ...] = ()
    auto: bool = False
    accepted: bool = False


Ask: TypeAlias = Permission | Question | Plan


def kind_of(ask: Ask) -> AskKind:
    if isinstance(ask, Permission):
        return "permission"
    return "question" if isinstance(ask, Question) else "plan"


def label_of(ask: Ask) -> str:
    if isinstance(ask, Permission):
        return f"permission {ask.tool}"
    return "question" if isinstance(ask, Question) else f"plan {ask.name}".rstrip()


def summary_of(ask: Ask) -> str:
    """What the ask is about, uncut."""
    if isinstance(ask, Permission):
        return ask.command or ask.tool
    if isinstance(ask, Question):
        return (ask.questions[0].prompt if ask.questions else "") or ask.title
    return ask.name


@frozen
class AskBody:
    """Holds exactly one of the three."""

    permission: Permission | None = None
    question: Question | None = None
    plan: Plan | None = None

    @classmethod
    def of(cls, ask: Ask) -> "AskBody":
        if isinstance(ask, Permission):
            return cls(permission=ask)
        return cls(question=ask) if isinstance(ask, Question) else cls(plan=ask)

    @property
    def ask(self) -> Ask:
        return self.permission or self.question or self.plan or Permission()


@frozen
class Answer:
    """Which members make a valid answer depends on the kind of ask."""

    option_id: str = ""
    cancel: bool = False
    answers: Answers | None = None
    skip: bool = False
    accept: bool = False
    reject: bool = False
    # A person's own words. Capability `answerText`.
    reason: str = ""
    """Why a permission or a plan is rejected, or a question skipped."""
    texts: Texts | None = None

    @property
    def has_words(self) -> bool:
        return bool(self.reason or self.texts)


def rejection(ask: Ask, reason: str = "") -> Answer:
    """The answer that says no to this ask alone. An agent would save "never" as a rule."""
    if isinstance(ask, Plan):
        return Answer(reject=True, reason=reason)
    if isinstance(ask, Question):
        return Answer(skip=True, reason=reason)
    if option := ask.option_of_kind("reject_once"):
        return Answer(option.option_id, reason=reason)
    return Answer(cancel=True, reason=reason)


def said_to(item: QuestionItem, answers: Answers | None, texts: Texts | None) -> list[str]:
    """The labels of the options that were picked for `item`, then what was typed for it."""
    labels = {option.id: option.label for option in item.options}
    picked = [labels[pick] for pick in (answers or {}).get(item.id) or () if pick in labels]
    return [*picked, *filter(None, [(texts or {}).get(item.id)])]


@frozen
class AskEnd:
    id: str = ""
    kind: str = ""
    outcome: Open[AskOutcome] = ""
    by: Open[EndedBy] = ""
    option_id: str = ""
    label: str = ""
    answers: Answers | None = None
    skip: bool = False
    accepted: bool = False
    body: AskBody | None = None
    """Only for an ask that had no opening event."""
    reason: str = ""
    texts: Texts | None = None


@frozen
class AskSummary:
    id: str
    kind: str
    label: str
    opened_at: Time


@frozen
class AskRecord:
    id: str
    kind: str
    status: Literal["open", "resolved"]
    body: AskBody
    opened_at: Time
    truncated: bool = member(False, always=True)
    outcome: Open[AskOutcome] = ""
    by: Open[EndedBy] = ""
    answer: Answer | None = None
    resolved_at: Time = ""
