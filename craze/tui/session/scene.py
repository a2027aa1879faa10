"""The session on the stage. It decides who gets each key, and the features do the rest."""

from collections.abc import Callable
from functools import partial

from craze.errors import Failure
from craze.tui.events import Input, Key, Mouse, Paste
from craze.tui.frames import Frame, Paint
from craze.tui.keymap import PASS
from craze.tui.session import answering, composing, queueing, side_question, viewing
from craze.tui.session.cancelling import interrupt
from craze.tui.session.pasting import paste
from craze.tui.session.pointer import Pointer
from craze.tui.session.seat import Seat
from craze.tui.state.aside import Aside
from craze.tui.state.draft import pasted_text
from craze.tui.text.spans import Target
from craze.tui.widgets.layout import session_frame
from protocol.control.asks import Ask

_TYPING_PAUSE_SECONDS = 0.4


class SessionScene:
    least_rows = 12

    def __init__(self, seat: Seat) -> None:
        self.seat, self.pointer = seat, Pointer(seat)
        self._typed_at = 0.0

    def paint(self, paint: Paint) -> Frame:
        self._forget_what_is_gone()
        return session_frame(self.seat.view, paint)

    def take(self, event: Input) -> None:
        view = self.seat.view
        self._forget_what_is_gone()
        try:
            if isinstance(event, Mouse):
                self.pointer.take(event)
            elif isinstance(event, Paste):
                self._paste(event)
            else:
                self._press(event)
                view.viewport.selection = None
        except Failure as error:
            view.complain(str(error))
        composing.keep_files_listed(self.seat)

    def _forget_what_is_gone(self) -> None:
        view = self.seat.view
        if view.focus and view.focus not in viewing.band_rows(self.seat, view.focus.kind):
            view.focus = None
        if view.child not in view.model.agents:
            view.child = ""

    def _paste(self, event: Paste) -> None:
        view = self.seat.view
        if view.search:
            viewing.take_for_search(self.seat, view.search, event)
        elif view.aside:
            view.aside.draft.insert(pasted_text(event.text))
        elif not view.child:
            view.focus = view.confirming = None
            paste(self.seat, event.text)

    def _press(self, key: Key) -> None:
        seat, view = self.seat, self.seat.view
        if seat.keys.dispatch(key, self._quitting_actions()):
            return
        if view.card and not self._is_still_typing(key):
            self._press_under_card(view.card.body.ask, key)
        elif view.confirming:
            queueing.answer_confirmation(seat, key)
        elif view.search:
            viewing.take_for_search(seat, view.search, key)
        elif view.aside:
            self._press_in_aside(view.aside, key)
        elif view.child:
            seat.keys.dispatch(key, viewing.child_actions(seat))
        elif not (view.focus and self._press_on_row(view.focus, key)):
            view.focus, self._typed_at = None, key.at if key.text else 0.0
            composing.press(seat, key)

    def _is_still_typing(self, key: Key) -> bool:
        """A card that opens in the middle of a word must not take its next letter for an answer."""
        return bool(key.text and self._typed_at) and key.at - self._typed_at < _TYPING_PAUSE_SECONDS

    def _quitting_actions(self) -> dict[str, Callable[[], object]]:
        seat, view = self.seat, self.seat.view
        in_aside = view.aside and not view.card
        tied = partial(seat.flash, "this session ends with craze, so it cannot be left running")
        return {
            "interrupt": partial(side_question.close if in_aside else interrupt, seat),
            "quit": partial(seat.leave, "quit"),
            "detach": partial(seat.leave, "detach") if view.outlives_us else tied,
        }

    def _press_under_card(self, ask: Ask, key: Key) -> None:
        seat, view = self.seat, self.seat.view
        actions = viewing.reading_actions(seat)
        actions["sessions"] = lambda: seat.leave("list") if view.has_list else PASS
        if any(span.target == Target("more") for line in seat.stage.frame.lines for span in line):
            actions["page_up"] = partial(self._scroll_card, -1)
            actions["page_down"] = partial(self._scroll_card, 1)
        if not answering.press(seat, ask, key):
            seat.keys.dispatch(key, actions)

    def _scroll_card(self, step: int) -> None:
        self.seat.view.card_scroll += step * self.seat.view.card_page

    def _press_in_aside(self, aside: Aside, key: Key) -> None:
        actions: dict[str, Callable[[], object]] = {
            "send": partial(side_question.follow_up, self.seat),
            "newline": partial(aside.draft.insert, "\n"),
            "cancel": partial(side_question.close, self.seat),
            **viewing.reading_actions(self.seat),
        }
        if not self.seat.keys.dispatch(key, actions):
            aside.draft.press(key, self.seat.keys)

    def _press_on_row(self, row: Target, key: Key) -> bool:
        seat = self.seat
        actions: dict[str, Callable[[], object]] = {
            "agent_open": partial(viewing.view_agent, seat, row.id),
            "agent_stop": partial(viewing.stop_agent, seat, row.id),
        }
        if row.kind == "queue":
            actions = queueing.row_actions(seat, row.id)
        actions["rows_up"] = partial(viewing.move_focus, seat, -1)
        actions["rows_down"] = partial(viewing.move_focus, seat, 1)
        actions["cancel"] = partial(setattr, seat.view, "focus", None)
        return seat.keys.dispatch(key, actions)
