"""`SessionScreen`: draws a session, and routes each key, paste and mouse event to its handler."""

from collections.abc import Callable
from functools import partial

from craze.errors import Failure
from craze.tui.events import Input, Key, Mouse, Paste
from craze.tui.frame import Frame, RenderContext
from craze.tui.session import cards, commands, composer, navigation, queue, settings, turns
from craze.tui.session.composer import paste
from craze.tui.session.controller import SessionController
from craze.tui.session.mouse import MouseHandler
from craze.tui.session.turns import interrupt
from craze.tui.state.aside import Aside
from craze.tui.state.draft import edits_instead_of_leaving, pasted_text
from craze.tui.state.slash import current_popup
from craze.tui.text.spans import ClickTarget
from craze.tui.widgets.session_layout import session_frame


class SessionScreen:
    """The session's `Screen`."""

    least_rows = 12

    def __init__(self, controller: SessionController) -> None:
        self.controller, self.mouse = controller, MouseHandler(controller)

    def render(self, context: RenderContext) -> Frame:
        self._forget_what_is_gone()
        return session_frame(self.controller.view, context)

    def handle(self, event: Input) -> None:
        view = self.controller.view
        self._forget_what_is_gone()
        if (card := cards.shown_card(view)) and not view.draft.text.strip():
            card.takes_draft = True
        try:
            if isinstance(event, Mouse):
                self.mouse.handle(event)
            elif isinstance(event, Paste):
                cards.clear_choice(view)
                self._paste(event)
            else:
                self._press(event)
                view.viewport.selection = None
        except Failure as error:
            view.show_error(str(error))
        composer.keep_files_listed(self.controller)

    def _forget_what_is_gone(self) -> None:
        """Drop the focus from a row, or the view of a sub-agent, that no longer exists."""
        view, focus = self.controller.view, self.controller.view.focus
        if focus and focus not in navigation.focusable_rows(self.controller, focus.kind):
            view.focus = None
        if view.viewed_agent not in view.model.agents:
            view.viewed_agent = ""

    def _paste(self, event: Paste) -> None:
        view = self.controller.view
        if view.search:
            navigation.handle_search_input(self.controller, view.search, event)
        elif view.aside:
            view.aside.draft.insert(pasted_text(event.text))
        elif not view.viewed_agent:
            view.focus = view.confirming = None
            paste(self.controller, event.text)

    def _press(self, key: Key) -> None:
        """Offer `key` to the card, half-typed text, the exit keys, and then what has the focus."""
        if self._press_on_card(key):
            return
        cards.clear_choice(self.controller.view)
        keys = self.controller.keys
        if not (self._edit_draft(key) or keys.dispatch(key, self._quitting_actions())):
            self._press_on_focus(key)

    def _press_on_card(self, key: Key) -> bool:
        """Offer `key` to the open card, and return whether it was used.

        While a search, a popup or another view has the keyboard, the card gets only its shortcuts.
        """
        controller, view = self.controller, self.controller.view
        if (card := cards.shown_card(view)) is None:
            return False
        if cards.press_chord(controller, card, key):
            return True
        if view.confirming or view.search or view.aside or view.viewed_agent or view.focus:
            return False
        if (popup := current_popup(view)) and (
            popup.choices or controller.keys.means(key, "menu_close")
        ):
            return False
        return controller.keys.dispatch(key, self._card_pages()) or cards.press(
            controller, card, key
        )

    def _press_on_focus(self, key: Key) -> None:
        controller, view = self.controller, self.controller.view
        if view.confirming:
            turns.answer_confirmation(controller, key)
        elif view.search:
            navigation.handle_search_input(controller, view.search, key)
        elif view.aside:
            self._press_in_aside(view.aside, key)
        elif view.viewed_agent:
            controller.keys.dispatch(key, navigation.agent_view_actions(controller))
        elif not (view.focus and self._press_on_row(view.focus, key)):
            view.focus = None
            if not controller.keys.dispatch(key, queue.unsent_actions(controller)):
                composer.press(controller, key)

    def _edit_draft(self, key: Key) -> bool:
        """Make Ctrl+C and Ctrl+D edit half-typed text, visible or not, so that they end nothing.

        Return whether the key was used.
        """
        controller, view = self.controller, self.controller.view
        is_interrupt = controller.keys.means(key, "interrupt")
        if view.search and edits_instead_of_leaving(key, controller.keys, view.search.query):
            navigation.handle_search_input(controller, view.search, key)
        elif view.aside and edits_instead_of_leaving(key, controller.keys, view.aside.draft):
            view.aside.draft.press(key, controller.keys)  # Nothing of a side question is saved.
        elif not edits_instead_of_leaving(key, controller.keys, view.draft):
            return False
        elif not is_interrupt:
            view.draft.press(key, controller.keys)
        elif controller.shell.running:
            return False
        else:
            composer.clear_draft(controller)
        return True

    def _quitting_actions(self) -> dict[str, Callable[[], object]]:
        controller, view = self.controller, self.controller.view
        refuse_detach = partial(
            controller.flash, "this session ends with craze, so it cannot be left running"
        )
        return {
            "interrupt": partial(
                commands.close_side_question if view.aside else interrupt, controller
            ),
            "quit": partial(controller.leave, "quit"),
            "detach": partial(controller.leave, "detach") if view.is_detached else refuse_detach,
        }

    def _card_pages(self) -> dict[str, Callable[[], object]]:
        """Return handlers that make the page keys scroll the card, if it does not fit."""
        spans = (span for line in self.controller.screens.frame.lines for span in line)
        if not any(span.target == ClickTarget("more") for span in spans):
            return {}
        return {
            "page_up": partial(self._scroll_card, -1),
            "page_down": partial(self._scroll_card, 1),
        }

    def _scroll_card(self, step: int) -> None:
        self.controller.view.card_scroll += step * self.controller.view.card_page

    def _press_in_aside(self, aside: Aside, key: Key) -> None:
        actions: dict[str, Callable[[], object]] = {
            "send": partial(commands.ask_side_question, self.controller),
            "newline": partial(aside.draft.insert, "\n"),
            "cancel": partial(commands.close_side_question, self.controller),
            **navigation.reading_actions(self.controller),
        }
        if not self.controller.keys.dispatch(key, actions):
            aside.draft.press(key, self.controller.keys)

    def _press_on_row(self, row: ClickTarget, key: Key) -> bool:
        controller = self.controller
        actions: dict[str, Callable[[], object]] = {
            "agent_open": partial(navigation.view_agent, controller, row.id),
            "agent_stop": partial(navigation.stop_agent, controller, row.id),
        }
        if row.kind == "queue":
            actions = queue.queue_row_actions(controller, row.id)
        elif row.kind == "plan":
            actions = {"send": partial(settings.implement_plan, controller)}
        actions["rows_up"] = partial(navigation.move_focus, controller, -1)
        actions["rows_down"] = partial(navigation.move_focus, controller, 1)
        actions["cancel"] = partial(setattr, controller.view, "focus", None)
        return controller.keys.dispatch(key, actions)
