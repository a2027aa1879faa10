"""The dialog of a command such as `/land`: it asks for a yes, and shows the steps and outcome."""

from collections.abc import Callable

from craze.system.terminal_text import pad_cells
from craze.system.units import elapsed
from craze.tui.events import Input, Key, Mouse
from craze.tui.frame import Frame, RenderContext
from craze.tui.keymap import PASS, Keymap
from craze.tui.screens import Dialog
from craze.tui.state.action import ActionOutcome, ChoiceOption, Proposal, SessionAction, TextOption
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import (
    ACCENT,
    DIM,
    ERR,
    OK,
    PLAIN,
    STRONG,
    WARN,
    ClickTarget,
    Line,
    clip,
    with_target,
)
from craze.tui.text.wrap import hanging, wrap_text
from craze.tui.widgets.controls import box, menu, short_field

_WIDTH = 84
_LABEL_CELLS = 10
_NO_ROW, _YES_ROW = -1, 0
_WHEEL_ROWS = 3


class ActionDialog(Dialog[None]):
    """Closing it before the yes drops the action. Closing it later only hides the progress.

    Neither a second Enter nor text that was typed ahead may agree. So no row is selected until an
    arrow key selects one, and typing clears the selection.
    """

    outlasts_the_screen = True

    def __init__(self, keys: Keymap, action: SessionAction) -> None:
        super().__init__(keys)
        self.action = action
        self._row, self._top, self._page = _NO_ROW, 0, 1

    def handle(self, event: Input) -> None:
        if isinstance(event, Mouse):
            self._scroll(_WHEEL_ROWS * event.wheel)
        elif isinstance(event, Key) and self.keys.dispatch(event, self._actions()):
            pass
        elif self.field:
            self.field.handle(event, self.keys)
        elif self._row == _YES_ROW:
            self._select(_NO_ROW)

    def click(self, target: ClickTarget) -> None:
        if self._question and target.kind == "dialog-row":
            self._select(int(target.id))
            if isinstance(self._option, ChoiceOption):
                self._option.step(1)
            elif self._row == _YES_ROW:
                self._accept()

    def click_outside(self) -> None:
        """Close, unless that would drop options that the user may have typed."""
        if not self._question:
            self.close()

    def render(self, context: RenderContext) -> Frame:
        width = min(_WIDTH, context.width)
        rows = self._rows(self._question, width - 4) if self._question else Frame()
        lines = self._text(context, width - 4)
        self._page = max(context.height - 2 - len(rows.lines), 1)
        hidden = max(len(lines) - self._page, 0)
        top = self._top = hidden if self.action.is_running else min(self._top, hidden)
        body = Frame(lines[top : top + self._page])
        body.add(rows)
        more = [f"{self.keys.label('menu_page_down')} more"] if top < hidden else []
        title = " · ".join(filter(None, (self.action.name, self.action.title)))
        return box(title, body, width, " · ".join([*more, *self._hints()]))

    @property
    def _question(self) -> Proposal | None:
        """The proposal, while it waits for the user's answer."""
        return None if self.action.agreed.is_set() else self.action.proposal

    @property
    def _option(self) -> TextOption | ChoiceOption | None:
        has_one = self._question and self._row > _YES_ROW
        return self._question.options[self._row - 1] if self._question and has_one else None

    def _actions(self) -> dict[str, Callable[[], object]]:
        actions: dict[str, Callable[[], object]] = {
            "menu_page_up": lambda: self._scroll(-self._page),
            "menu_page_down": lambda: self._scroll(self._page),
            "menu_close": self.close,
        }
        if self.action.outcome:
            actions["menu_up"] = lambda: self._scroll(-1)
            actions["menu_down"] = lambda: self._scroll(1)
            actions["menu_accept"] = self.close
        elif self.action.is_running:
            actions["menu_stop"] = self.action.scope.cancel
        elif self._question:
            actions["menu_up"] = actions["menu_previous"] = lambda: self._move(-1)
            actions["menu_down"] = actions["menu_next"] = lambda: self._move(1)
            actions["menu_left"] = lambda: self._step_choice(-1)
            actions["menu_right"] = actions["menu_toggle"] = lambda: self._step_choice(1)
            actions["menu_accept"] = self._accept
        return actions

    def _hints(self) -> list[str]:
        label = self.keys.label
        if self.action.is_running:
            return [f"{label('menu_stop')} stops it", f"{label('menu_close')} hides; it goes on"]
        if self._question is None:
            return [f"{label('menu_close')} close"]
        change = ["←→ change"] if isinstance(self._option, ChoiceOption) else []
        way = {_NO_ROW: f"↓ then {label('menu_accept')}", _YES_ROW: f"{label('menu_accept')} yes"}
        done = way.get(self._row, f"{label('menu_accept')} done")
        return [*change, done, f"{label('menu_close')} cancel"]

    def _accept(self) -> None:
        """Agree, or leave an option for the row that agrees."""
        if self._row == _YES_ROW:
            self.action.agreed.set()
        elif self._option:
            self._select(_YES_ROW)

    def _move(self, step: int) -> None:
        assert self._question
        self._select(min(max(self._row + step, _YES_ROW), len(self._question.options)))

    def _select(self, row: int) -> None:
        self._row = row
        self.field = self._option.draft if isinstance(self._option, TextOption) else None

    def _step_choice(self, step: int) -> bool:
        if not isinstance(self._option, ChoiceOption):
            return PASS
        self._option.step(step)
        return True

    def _scroll(self, rows: int) -> None:
        self._top = max(self._top + rows, 0)

    def _text(self, context: RenderContext, width: int) -> list[Line]:
        action = self.action
        if question := self._question:
            lines = [line for text in question.summary for line in wrap_text(text, PLAIN, width)]
            if question.warning:
                lines += [(), *wrap_text(question.warning, WARN, width)]
            if action.earlier_failure:
                lines += [(), (DIM("The last try:"),), *_outcome(action.earlier_failure, width)]
            return lines
        done = action.steps if action.outcome else action.steps[:-1]
        lines = [
            row for step in done for row in hanging((DIM("· "),), wrap_text(step, DIM, width - 2))
        ]
        if action.outcome:
            return lines + _outcome(action.outcome, width)
        mark = (ACCENT(f"{context.spinner()} "),)
        return lines + hanging(mark, wrap_text(_current_step(action, context), PLAIN, width - 2))

    def _rows(self, question: Proposal, width: int) -> Frame:
        yes = menu([MenuItem("", question.yes)], self._row, width, 1, "dialog-row")
        frame = Frame([(), *yes])
        for number, option in enumerate(question.options, 1):
            row = _option_row(option, width, is_selected=number == self._row)
            row.lines = [with_target(row.lines[0], ClickTarget("dialog-row", str(number)))]
            frame.add(row)
        return frame


def status_line(action: SessionAction, context: RenderContext) -> Line:
    """Draw the row that stands for an action whose dialog is hidden."""
    name = STRONG(f"/{action.name} ")
    if (outcome := action.outcome) is None:
        text = f"{action.title} · {_current_step(action, context)}"
        return clip((ACCENT(f"{context.spinner()} "), name, DIM(text)), context.width)
    style, mark = (ERR, "✗ ") if outcome.is_failure else (OK, "✓ ")
    return clip((style(mark), name, DIM(f"{action.title} · "), style(outcome.line)), context.width)


def _current_step(action: SessionAction, context: RenderContext) -> str:
    step = action.steps[-1] if action.steps else "working" if action.is_running else "looking"
    seconds = context.since(action.changed_at)
    return f"{step} · {elapsed(seconds)}" if seconds >= 1 else f"{step}…"


def _outcome(outcome: ActionOutcome, width: int) -> list[Line]:
    style, mark = (ERR, "✗ ") if outcome.is_failure else (OK, "✓ ")
    details = (line for text in outcome.details for line in wrap_text(text, PLAIN, width - 2))
    return hanging((style(mark),), [*wrap_text(outcome.line, style, width - 2), *details])


def _option_row(option: TextOption | ChoiceOption, width: int, *, is_selected: bool) -> Frame:
    label = pad_cells(option.label, _LABEL_CELLS)
    mark = ACCENT(f"❯ {label}") if is_selected else DIM(f"  {label}")
    if isinstance(option, TextOption):
        row = short_field(option.draft, mark, width, option.default)
        return row if is_selected else Frame(row.lines)
    value = STRONG(f"‹ {option.chosen.label} ›") if is_selected else PLAIN(option.chosen.label)
    return Frame([clip((mark, value), width)])
