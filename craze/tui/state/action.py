"""The state of a command such as `/land`: what it proposes, its progress, and its outcome."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import trio

from craze.store.registry import HostEntry
from craze.tui.state.draft import Draft
from craze.tui.state.popups import MenuItem
from protocol.frozen import frozen

ReportStep: TypeAlias = Callable[[str], None]


@dataclass
class TextOption:
    label: str
    draft: Draft
    default: str = ""
    """Says what is used if the text is left empty."""

    @property
    def value(self) -> str:
        return self.draft.text.strip()


@dataclass
class ChoiceOption:
    label: str
    choices: Sequence[MenuItem]
    value: str
    """The id of the chosen row."""

    @classmethod
    def switch(cls, label: str, off: str, on: str, *, is_on: bool) -> "ChoiceOption":
        """An option with two values. Read it with `is_on`."""
        return cls(label, (MenuItem("off", off), MenuItem("on", on)), "on" if is_on else "off")

    @property
    def is_on(self) -> bool:
        return self.value == "on"

    @property
    def chosen(self) -> MenuItem:
        return next(each for each in self.choices if each.id == self.value)

    def step(self, step: int) -> None:
        self.value = self.choices[(self.choices.index(self.chosen) + step) % len(self.choices)].id


@frozen
class ActionOutcome:
    line: str
    is_failure: bool = False
    details: Sequence[str] = ()
    started: HostEntry | None = None
    """The session that the action started, if it did."""


@frozen(kw_only=True)
class Proposal:
    """What an action will do once the user agrees."""

    summary: Sequence[str]
    warning: str = ""
    options: Sequence[TextOption | ChoiceOption] = ()
    yes: str
    """The label of the row that agrees."""
    run: Callable[[ReportStep], Awaitable[ActionOutcome]]
    """Does it, with the options as the user left them. It may raise `ExpectedError`."""


@dataclass(eq=False)
class SessionAction:
    """One use of a command. It gains a proposal, the user's yes, steps, and then an outcome."""

    name: str
    session_id: str
    title: str = ""
    earlier_failure: ActionOutcome | None = None
    """How the last try ended, if it failed while its dialog was hidden."""
    proposal: Proposal | None = None
    agreed: trio.Event = field(default_factory=trio.Event)
    steps: list[str] = field(default_factory=list)
    outcome: ActionOutcome | None = None
    changed_at: float = 0.0
    """When the latest step began, or the action ended."""
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def is_running(self) -> bool:
        return self.agreed.is_set() and self.outcome is None
