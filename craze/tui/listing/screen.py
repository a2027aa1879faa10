"""`ListScreen`: draws the session list, and routes each key, paste and click to its handler."""

from collections.abc import Callable
from functools import partial

from actors import Latest
from craze.client.prompting import remember_prompt
from craze.errors import Failure
from craze.fleet.listing.items import ListItem
from craze.tui.desktop.clipboard import clipboard_text
from craze.tui.events import Input, Key, Mouse, Paste
from craze.tui.frame import Frame, RenderContext
from craze.tui.keymap import PASS
from craze.tui.listing import new_session, row_actions
from craze.tui.listing.controller import ListController
from craze.tui.listing.row_commands import run_row_command
from craze.tui.state.draft import Draft, edits_instead_of_leaving, pasted_text
from craze.tui.state.mentions import kept_open
from craze.tui.state.popups import Popup, complete
from craze.tui.text.spans import ClickTarget
from craze.tui.widgets.list_layout import list_frame

_TWICE_SECONDS = 2
_PAGE_ROWS = 10


class ListScreen:
    """The list's `Screen`. It publishes `previewed` and `queries` for `SessionList` to follow."""

    least_rows = 10

    def __init__(self, controller: ListController) -> None:
        self._controller = controller
        self.previewed = Latest[ListItem | None](None)
        self.queries = Latest("")

    def render(self, context: RenderContext) -> Frame:
        view = self._controller.view
        new_session.refresh(self._controller)
        if (item := view.current if view.shows_preview else None) != self.previewed.value:
            self.previewed.publish(item)
        if view.query.strip() != self.queries.value:
            self.queries.publish(view.query.strip())
        return list_frame(view, context)

    def handle(self, event: Input) -> None:
        view = self._controller.view
        new_session.refresh(self._controller)
        view.stays_on_top = False
        try:
            if isinstance(event, Mouse):
                self._on_mouse(event)
                return
            view.show_message("")
            if not (isinstance(event, Key) and self._press(event)):
                self._type(event)
        except Failure as error:
            view.show_message(str(error), is_error=True)

    def _press(self, key: Key) -> bool:
        """Run the key's action. Return False if the key should be typed instead."""
        view, keys = self._controller.view, self._controller.keys
        if not (keys.means(key, "list_stop") or keys.means(key, "interrupt")):
            view.second_press = ("", 0.0)
        if edits_instead_of_leaving(key, keys, typed := view.filter if view.query else view.draft):
            return self._edit(key, typed is view.draft)
        if view.popup and keys.dispatch(key, self._popup_actions(view.popup)):
            return True
        is_editing = (view.query or view.draft.text) and (
            keys.means(key, "char_left") or keys.means(key, "char_right")
        )
        return not is_editing and keys.dispatch(key, self._actions())

    def _edit(self, key: Key, is_for_prompt: bool) -> bool:
        """Apply Ctrl+C or Ctrl+D to the prompt, saving cleared text to the history.

        Return False if the filter has the text, so that `_type` applies the key to that.
        """
        view, keys = self._controller.view, self._controller.keys
        if is_for_prompt:
            if keys.means(key, "interrupt") and view.draft.text.strip():
                remember_prompt(view.draft.text)
            view.draft.press(key, keys)
        return is_for_prompt

    def _type(self, event: Key | Paste) -> None:
        view, keys = self._controller.view, self._controller.keys
        if view.filter is not None:
            before = view.query
            view.filter.handle(event, keys)
            if view.query != before:
                view.go_to_top()
        elif isinstance(event, Paste):
            view.draft.insert(pasted_text(event.text))
        elif keys.means(event, "newline"):
            view.draft.insert("\n")
        else:
            view.draft.press(event, keys)

    def _actions(self) -> dict[str, Callable[[], object]]:
        """Return the key handlers, by their action names in the key table."""
        controller, view = self._controller, self._controller.view
        return {
            "quit": partial(controller.exit_reason.publish, "quit"),
            "detach": partial(controller.exit_reason.publish, "quit"),
            "interrupt": self._interrupt,
            "list_open": self._enter,
            "list_back": self._back,
            "list_stop": partial(row_actions.stop_selected, controller),
            "list_allow": partial(row_actions.answer_selected, controller, "allow"),
            "list_reject": partial(row_actions.answer_selected, controller, "reject"),
            "list_review": partial(row_actions.review_selected, controller),
            "list_group": partial(setattr, view, "by_directory", not view.by_directory),
            "list_preview": partial(setattr, view, "shows_preview", not view.shows_preview),
            "list_filter": partial(setattr, view, "filter", None if view.filter else Draft()),
            "list_paste": partial(controller.spawn, self._paste_from_clipboard, "could not paste"),
            "menu_up": partial(view.move, -1),
            "menu_down": partial(view.move, 1),
            "menu_page_up": partial(view.move, -_PAGE_ROWS),
            "menu_page_down": partial(view.move, _PAGE_ROWS),
        }

    def _popup_actions(self, popup: Popup) -> dict[str, Callable[[], object]]:
        cursor = self._controller.view.popup_cursor
        return {
            "menu_up": partial(cursor.move, popup, -1),
            "menu_down": partial(cursor.move, popup, 1),
            "menu_next": partial(self._complete, popup, entering=True),
            "menu_accept": partial(self._complete, popup, entering=False),
            "menu_close": cursor.hide,
        }

    def _complete(self, popup: Popup, *, entering: bool) -> bool:
        """Write the highlighted row into the draft. Enter on a command also runs it."""
        view = self._controller.view
        if not popup.choices:
            return entering
        text = popup.choices[view.popup_cursor.index].id
        complete(view.draft, popup.word, kept_open(text) if entering else text)
        return PASS if view.draft.text.startswith("/") and not entering else True

    def _enter(self) -> None:
        view = self._controller.view
        if view.filter is not None or not view.draft.text.strip():
            row_actions.open_selected(self._controller)
        elif not run_row_command(self._controller):
            new_session.submit(self._controller)

    def _back(self) -> None:
        """Cancel the opening of a session, else the filter, else the draft, else leave the list."""
        controller, view = self._controller, self._controller.view
        if controller.opening:
            controller.opening.cancel()
        elif view.filter is not None:
            view.filter = None
        elif view.draft.text:
            view.draft.set("")
        elif view.here_ended:
            view.show_message("there is no session to go back to")
        else:
            controller.exit_reason.publish("session")

    def _interrupt(self) -> None:
        """Quit on the second Ctrl+C in a row."""
        view, now = self._controller.view, self._controller.screens.now()
        if view.second_press[0] == "quit" and now < view.second_press[1]:
            self._controller.exit_reason.publish("quit")
        view.second_press = ("quit", now + _TWICE_SECONDS)

    def _on_mouse(self, mouse: Mouse) -> None:
        view = self._controller.view
        target = self._controller.screens.frame.target_at(mouse.x, mouse.y) or ClickTarget("")
        if mouse.wheel:
            view.move(mouse.wheel)
        elif mouse.action != "press":
            pass
        elif target == ClickTarget("item", view.cursor):
            row_actions.open_selected(self._controller)
        elif target.kind == "item" and target.id in view.selectable_keys():
            view.selected = target.id
        elif target.kind in ("list_allow", "list_reject"):
            self._actions()[target.kind]()

    async def _paste_from_clipboard(self) -> str | None:
        if text := (await clipboard_text() or b"").decode("utf-8", "replace"):
            self._type(Paste(text))
        return None if text else "nothing to paste"
