"""The keys of the composer, and of the popup over it."""

from collections.abc import Callable
from functools import partial

from craze.store.history import read_history
from craze.tui.desktop.editor import edited
from craze.tui.desktop.files import list_files
from craze.tui.dialogs.history import HistoryPicker
from craze.tui.display import Display
from craze.tui.events import Key
from craze.tui.keymap import PASS
from craze.tui.session import navigation, sending, settings, shell_mode
from craze.tui.session import queue as queueing
from craze.tui.session.cancelling import cancel_turn
from craze.tui.session.commands import run_command
from craze.tui.session.controller import SessionController
from craze.tui.session.pasting import paste_from_clipboard
from craze.tui.state.completion import current_popup
from craze.tui.state.draft import Draft, pasted_text
from craze.tui.state.mentions import FileIndex, entered, mention_at_cursor
from craze.tui.state.message import message_of
from craze.tui.state.popups import Popup, complete
from craze.tui.state.slash import invoked
from craze.tui.widgets.menu import POPUP_ROWS


def press(seat: SessionController, key: Key) -> None:
    popup = current_popup(seat.view)
    if popup and seat.keys.dispatch(key, _popup_actions(seat, popup)):
        return
    if not seat.keys.dispatch(key, _actions(seat)):
        seat.view.draft.press(key, seat.keys)


def clear_draft(seat: SessionController) -> None:
    """The text goes to the history. A queued message that was being edited stays as it was."""
    view = seat.view
    seat.remember(message_of(view.draft, images_as_paths=True).text)
    view.draft, view.focus, view.confirming = Draft(), None, None
    queueing.drop_edit(seat)


def accept(seat: SessionController, popup: Popup, *, entering: bool = False) -> bool:
    """Write the highlighted row into the draft."""
    if not popup.choices:
        return PASS
    text = popup.choices[seat.view.popup.index].id
    complete(seat.view.draft, popup.word, entered(text) if entering else text)
    return True


def keep_files_listed(seat: SessionController) -> None:
    """The workspace is listed once for each opening of the `@` popup."""

    async def load() -> None:
        elsewhere = FileIndex.of([], "could not list files: the session is on another machine")
        view.files = await list_files(view.workspace) if seat.is_local else elsewhere

    view = seat.view
    is_open = not view.in_shell_mode and mention_at_cursor(view.draft) is not None
    if is_open and not view.listing_files:
        view.files = None
        seat.spawn(load)
    view.listing_files = is_open


def _popup_actions(seat: SessionController, popup: Popup) -> dict[str, Callable[[], object]]:
    cursor = seat.view.popup

    def enter() -> bool:
        chosen = popup.choices[cursor.index].id if popup.choices else ""
        is_whole = chosen.lower() == f"{popup.word.text} ".lower() and chosen.startswith("/")
        return PASS if is_whole else accept(seat, popup)

    if seat.recall.is_showing(seat.view.draft):
        return {"menu_close": cursor.hide}
    return {
        "menu_up": partial(cursor.move, popup, -1),
        "menu_down": partial(cursor.move, popup, 1),
        "menu_page_up": partial(cursor.move, popup, -POPUP_ROWS),
        "menu_page_down": partial(cursor.move, popup, POPUP_ROWS),
        "menu_next": partial(accept, seat, popup, entering=True),
        "menu_accept": enter,
        "menu_close": cursor.hide if not seat.shell.running else lambda: PASS,
    }


def _actions(seat: SessionController) -> dict[str, Callable[[], object]]:
    view = seat.view
    return {
        "allow": lambda: (
            settings.implement_plan(seat) if navigation.band_rows(seat, "plan") else PASS
        ),
        "send": partial(_submit, seat, strongly=False),
        "send_now": partial(_submit, seat, strongly=True),
        "newline": partial(view.draft.insert, "\n"),
        "cancel": partial(_escape, seat),
        "next_mode": partial(settings.next_mode, seat),
        "rows_up": partial(_leave_line, seat, -1),
        "rows_down": partial(_leave_line, seat, 1),
        "sessions": lambda: seat.leave("list") if view.has_list and not view.draft.text else PASS,
        "history": partial(_search_history, seat),
        "editor": partial(_edit_outside, seat),
        "paste": partial(paste_from_clipboard, seat),
        "find": partial(navigation.find, seat),
        "tasks": partial(navigation.cycle_tasks, seat),
        "theme": partial(settings.choose_theme, seat),
        **navigation.reading_actions(seat),
    }


def _submit(seat: SessionController, *, strongly: bool) -> None:
    view = seat.view
    if view.editing:
        queueing.save_edit(seat, then_send=strongly)
    elif view.in_shell_mode and strongly:
        seat.flash(f"a command runs with {seat.keys.label('send')}")
    elif view.in_shell_mode:
        shell_mode.run_draft(seat)
    elif command := invoked(view, view.draft.text):
        view.main_viewport.follow()
        run_command(seat, *command)
    else:
        (sending.send_strongly if strongly else sending.send_draft)(seat)


def _escape(seat: SessionController) -> None:
    view = seat.view
    if seat.shell.running:
        seat.shell.running.cancel()
    elif view.editing:
        queueing.drop_edit(seat)
    elif view.in_shell_mode:
        view.draft = Draft()
    elif view.held:
        sending.take_back_held(seat)
    elif seat.is_busy:
        cancel_turn(seat)
    else:
        view.offers_plan = False


def _leave_line(seat: SessionController, step: int) -> None:
    """To a band if there is one, else through the draft's lines, and past them the history."""
    view = seat.view
    queue, agents = navigation.band_rows(seat, "queue"), navigation.band_rows(seat, "agent")
    rows = (
        (queue[::-1] or agents)
        if step < 0
        else (navigation.band_rows(seat, "plan") or agents or queue)
    )
    if rows and not view.editing:
        view.focus = rows[0]
    elif seat.recall.is_showing(view.draft) or not (view.draft.move_line(step) or view.editing):
        seat.recall.step(view.draft, -step)


def _search_history(seat: SessionController) -> None:
    if prompts := read_history():
        seat.ask(HistoryPicker(seat.keys, prompts), lambda choice: seat.view.draft.set(choice.id))
    else:
        seat.flash("no earlier prompts")


def _edit_outside(seat: SessionController) -> None:
    async def edit(display: Display) -> None:
        try:
            async with display.lent():
                seat.view.draft.set(pasted_text(await edited(seat.view.draft.text)))
        finally:
            seat.is_in_editor = False

    if seat.stage.display and not seat.is_in_editor:  # One read can bring the key twice.
        seat.is_in_editor = True
        seat.spawn(partial(edit, seat.stage.display))
