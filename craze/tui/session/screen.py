"""The session on the stage. It decides who gets each key, and the features do the rest."""

from collections.abc import Callable
from functools import partial

from craze.errors import Failure
from craze.tui.events import Input, Key, Mouse, Paste
from craze.tui.frames import Frame, RenderContext
from craze.tui.session import cards, composer, navigation, queue, settings, side_question
from craze.tui.session.cancelling import interrupt
from craze.tui.session.controller import SessionController
from craze.tui.session.mouse import MouseHandler
from craze.tui.session.pasting import paste
from craze.tui.state.aside import Aside
from craze.tui.state.completion import current_popup
from craze.tui.state.draft import edits_instead_of_leaving, pasted_text
from craze.tui.text.spans import ClickTarget
from craze.tui.widgets.layout import session_frame


class SessionScreen:
    least_rows = 12

    def __init__(self, seat: SessionController) -> None:
        self.seat, self.pointer = seat, MouseHandler(seat)

    def paint(self, paint: RenderContext) -> Frame:
        self._forget_what_is_gone()
        return session_frame(self.seat.view, paint)

    def take(self, event: Input) -> None:
        view = self.seat.view
        self._forget_what_is_gone()
        if (card := cards.shown_card(view)) and not view.draft.text.strip():
            card.takes_draft = True
        try:
            if isinstance(event, Mouse):
                self.pointer.take(event)
            elif isinstance(event, Paste):
                cards.unchoose(view)
                self._paste(event)
            else:
                self._press(event)
                view.viewport.selection = None
        except Failure as error:
            view.complain(str(error))
        composer.keep_files_listed(self.seat)

    def _forget_what_is_gone(self) -> None:
        view = self.seat.view
        if view.focus and view.focus not in navigation.band_rows(self.seat, view.focus.kind):
            view.focus = None
        if view.child not in view.model.agents:
            view.child = ""

    def _paste(self, event: Paste) -> None:
        view = self.seat.view
        if view.search:
            navigation.take_for_search(self.seat, view.search, event)
        elif view.aside:
            view.aside.draft.insert(pasted_text(event.text))
        elif not view.child:
            view.focus = view.confirming = None
            paste(self.seat, event.text)

    def _press(self, key: Key) -> None:
        if not self._press_on_card(key):
            cards.unchoose(self.seat.view)
            if not (
                self._edit_draft(key) or self.seat.keys.dispatch(key, self._quitting_actions())
            ):
                self._press_on_focus(key)

    def _press_on_card(self, key: Key) -> bool:
        """A card that opens takes no key from whatever the user is in the middle of."""
        seat, view = self.seat, self.seat.view
        if (card := cards.shown_card(view)) is None:
            return False
        if cards.press_chord(seat, card, key):
            return True
        if view.confirming or view.search or view.aside or view.child or view.focus:
            return False
        if (popup := current_popup(view)) and (popup.choices or seat.keys.means(key, "menu_close")):
            return False
        return seat.keys.dispatch(key, self._card_pages()) or cards.press(seat, card, key)

    def _press_on_focus(self, key: Key) -> None:
        seat, view = self.seat, self.seat.view
        if view.confirming:
            queue.answer_confirmation(seat, key)
        elif view.search:
            navigation.take_for_search(seat, view.search, key)
        elif view.aside:
            self._press_in_aside(view.aside, key)
        elif view.child:
            seat.keys.dispatch(key, navigation.child_actions(seat))
        elif not (view.focus and self._press_on_row(view.focus, key)):
            view.focus = None
            if not seat.keys.dispatch(key, queue.unsent_actions(seat)):
                composer.press(seat, key)

    def _edit_draft(self, key: Key) -> bool:
        """Ctrl+C and Ctrl+D end nothing while there is half-typed text, in view or not."""
        seat, view = self.seat, self.seat.view
        is_interrupt = seat.keys.means(key, "interrupt")
        if view.search and edits_instead_of_leaving(key, seat.keys, view.search.query):
            navigation.take_for_search(seat, view.search, key)
        elif view.aside and edits_instead_of_leaving(key, seat.keys, view.aside.draft):
            view.aside.draft.press(key, seat.keys)  # Nothing of a side question is saved.
        elif not edits_instead_of_leaving(key, seat.keys, view.draft):
            return False
        elif not is_interrupt:
            view.draft.press(key, seat.keys)
        elif seat.shell.running:
            return False
        else:
            composer.clear_draft(seat)
        return True

    def _quitting_actions(self) -> dict[str, Callable[[], object]]:
        seat, view = self.seat, self.seat.view
        tied = partial(seat.flash, "this session ends with craze, so it cannot be left running")
        return {
            "interrupt": partial(side_question.close if view.aside else interrupt, seat),
            "quit": partial(seat.leave, "quit"),
            "detach": partial(seat.leave, "detach") if view.outlives_us else tied,
        }

    def _card_pages(self) -> dict[str, Callable[[], object]]:
        """The page keys scroll the card if it is cut, and otherwise the transcript."""
        spans = (span for line in self.seat.stage.frame.lines for span in line)
        if not any(span.target == ClickTarget("more") for span in spans):
            return {}
        return {
            "page_up": partial(self._scroll_card, -1),
            "page_down": partial(self._scroll_card, 1),
        }

    def _scroll_card(self, step: int) -> None:
        self.seat.view.card_scroll += step * self.seat.view.card_page

    def _press_in_aside(self, aside: Aside, key: Key) -> None:
        actions: dict[str, Callable[[], object]] = {
            "send": partial(side_question.follow_up, self.seat),
            "newline": partial(aside.draft.insert, "\n"),
            "cancel": partial(side_question.close, self.seat),
            **navigation.reading_actions(self.seat),
        }
        if not self.seat.keys.dispatch(key, actions):
            aside.draft.press(key, self.seat.keys)

    def _press_on_row(self, row: ClickTarget, key: Key) -> bool:
        seat = self.seat
        actions: dict[str, Callable[[], object]] = {
            "agent_open": partial(navigation.view_agent, seat, row.id),
            "agent_stop": partial(navigation.stop_agent, seat, row.id),
        }
        if row.kind == "queue":
            actions = queue.row_actions(seat, row.id)
        elif row.kind == "plan":
            actions = {"send": partial(settings.implement_plan, seat)}
        actions["rows_up"] = partial(navigation.move_focus, seat, -1)
        actions["rows_down"] = partial(navigation.move_focus, seat, 1)
        actions["cancel"] = partial(setattr, seat.view, "focus", None)
        return seat.keys.dispatch(key, actions)
