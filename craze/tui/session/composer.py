"""Handlers for the composer, where the user types: its keys, its popup, and pastes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import trio

from craze.client.images import attach_image, image_paths
from craze.errors import Failure
from craze.store.attachments import save_attachment
from craze.store.prompt_history import read_history
from craze.tui.desktop.clipboard import clipboard_image, clipboard_text, over_ssh
from craze.tui.desktop.files import list_files
from craze.tui.desktop.programs import edit_in_editor
from craze.tui.dialogs.picker import HistoryPicker
from craze.tui.events import Key
from craze.tui.keymap import PASS
from craze.tui.screens import Display
from craze.tui.session import navigation, queue, settings, shell_mode, turns
from craze.tui.session.commands import run_command
from craze.tui.session.controller import SessionController
from craze.tui.session.turns import cancel_turn
from craze.tui.state.draft import (
    Draft,
    add_image,
    add_long_paste,
    image_chips,
    pasted_text,
    prompt_of,
)
from craze.tui.state.mentions import FileIndex, kept_open, mention_at_cursor
from craze.tui.state.popups import Popup, complete
from craze.tui.state.slash import current_popup, invoked_command
from craze.tui.widgets.controls import POPUP_ROWS
from protocol.control.limits import QUEUED_TEXT
from protocol.text import MIB, size

_MOST_IMAGES, _MOST_IMAGE_BYTES = 10, 15 * MIB
_NOT_TEXT = "that paste is not text"


def press(controller: SessionController, key: Key) -> None:
    """Offer `key` to the popup, then to the composer's actions, and then type it."""
    popup = current_popup(controller.view)
    if popup and controller.keys.dispatch(key, _popup_actions(controller, popup)):
        return
    if not controller.keys.dispatch(key, _actions(controller)):
        controller.view.draft.press(key, controller.keys)


def clear_draft(controller: SessionController) -> None:
    """Move the draft to the history. A queued message that was being edited stays unchanged."""
    view = controller.view
    controller.remember(prompt_of(view.draft, images_as_paths=True).text)
    view.draft, view.focus, view.confirming = Draft(), None, None
    queue.drop_edit(controller)


def accept(controller: SessionController, popup: Popup, *, entering: bool = False) -> bool:
    """Write the popup's highlighted row into the draft. With `entering`, a folder stays open."""
    if not popup.choices:
        return PASS
    text = popup.choices[controller.view.popup.index].id
    complete(controller.view.draft, popup.word, kept_open(text) if entering else text)
    return True


def keep_files_listed(controller: SessionController) -> None:
    """List the workspace's files once each time that the `@` popup opens."""

    async def load() -> None:
        elsewhere = FileIndex.of([], "could not list files: the session is on another machine")
        view.files = await list_files(view.workspace) if controller.is_local else elsewhere

    view = controller.view
    is_open = not view.in_shell_mode and mention_at_cursor(view.draft) is not None
    if is_open and not view.listing_files:
        view.files = None
        controller.spawn(load)
    view.listing_files = is_open


def _popup_actions(controller: SessionController, popup: Popup) -> dict[str, Callable[[], object]]:
    cursor = controller.view.popup

    def enter() -> bool:
        chosen = popup.choices[cursor.index].id if popup.choices else ""
        is_whole = chosen.lower() == f"{popup.word.text} ".lower() and chosen.startswith("/")
        return PASS if is_whole else accept(controller, popup)

    if controller.history.is_showing(controller.view.draft):
        return {"menu_close": cursor.hide}
    return {
        "menu_up": partial(cursor.move, popup, -1),
        "menu_down": partial(cursor.move, popup, 1),
        "menu_page_up": partial(cursor.move, popup, -POPUP_ROWS),
        "menu_page_down": partial(cursor.move, popup, POPUP_ROWS),
        "menu_next": partial(accept, controller, popup, entering=True),
        "menu_accept": enter,
        "menu_close": cursor.hide if not controller.shell.running else lambda: PASS,
    }


def _actions(controller: SessionController) -> dict[str, Callable[[], object]]:
    """Return the key handlers, by their action names in the key table."""
    view = controller.view
    return {
        "allow": lambda: (
            settings.implement_plan(controller)
            if navigation.focusable_rows(controller, "plan")
            else PASS
        ),
        "send": partial(_submit, controller, now=False),
        "send_now": partial(_submit, controller, now=True),
        "newline": partial(view.draft.insert, "\n"),
        "cancel": partial(_escape, controller),
        "next_mode": partial(settings.next_mode, controller),
        "rows_up": partial(_move_up_or_down, controller, -1),
        "rows_down": partial(_move_up_or_down, controller, 1),
        "sessions": lambda: (
            controller.leave("list") if view.has_list and not view.draft.text else PASS
        ),
        "history": partial(_search_history, controller),
        "editor": partial(_open_editor, controller),
        "paste": partial(paste_from_clipboard, controller),
        "find": partial(navigation.find, controller),
        "tasks": partial(navigation.cycle_tasks, controller),
        "theme": partial(settings.choose_theme, controller),
        **navigation.reading_actions(controller),
    }


def _submit(controller: SessionController, *, now: bool) -> None:
    """Act on the draft: save an edit, run a command, or send a prompt. `now` skips the queue."""
    view = controller.view
    if view.editing:
        queue.save_edit(controller, then_send=now)
    elif view.in_shell_mode and now:
        controller.flash(f"a command runs with {controller.keys.label('send')}")
    elif view.in_shell_mode:
        shell_mode.run_shell_draft(controller)
    elif command := invoked_command(view, view.draft.text):
        view.main_viewport.follow()
        run_command(controller, *command)
    else:
        (turns.send_draft_now if now else turns.send_draft)(controller)


def _escape(controller: SessionController) -> None:
    """Handle Esc: cancel the innermost thing that is in progress."""
    view = controller.view
    if controller.shell.running:
        controller.shell.running.cancel()
    elif view.editing:
        queue.drop_edit(controller)
    elif view.in_shell_mode:
        view.draft = Draft()
    elif view.held:
        turns.restore_held(controller)
    elif controller.is_busy:
        cancel_turn(controller)
    else:
        view.offers_plan = False


def _move_up_or_down(controller: SessionController, step: int) -> None:
    """Move to a panel's row if there is one, else through the draft, and then the history."""
    view, rows_of = controller.view, partial(navigation.focusable_rows, controller)
    if step < 0:
        rows = rows_of("queue")[::-1] or rows_of("agent")
    else:
        rows = rows_of("plan") or rows_of("agent") or rows_of("queue")
    if rows and not view.editing:
        view.focus = rows[0]
    elif controller.history.is_showing(view.draft) or not (
        view.draft.move_line(step) or view.editing
    ):
        controller.history.step(view.draft, -step)


def _search_history(controller: SessionController) -> None:
    if prompts := read_history():
        controller.ask(
            HistoryPicker(controller.keys, prompts),
            lambda choice: controller.view.draft.set(choice.id),
        )
    else:
        controller.flash("no earlier prompts")


def _open_editor(controller: SessionController) -> None:
    async def edit(display: Display) -> None:
        try:
            async with display.suspended():
                controller.view.draft.set(
                    pasted_text(await edit_in_editor(controller.view.draft.text))
                )
        finally:
            controller.is_in_editor = False

    # One read can bring the key twice.
    if controller.screens.display and not controller.is_in_editor:
        controller.is_in_editor = True
        controller.spawn(partial(edit, controller.screens.display))


def paste(controller: SessionController, raw: str) -> None:
    """Insert a paste as text, as image chips, or as one chip if it is too long to send."""
    view, text = controller.view, pasted_text(raw)
    takes_files = controller.shares_files and not view.in_shell_mode
    if not is_text(raw):
        controller.flash(_NOT_TEXT)
    elif not text and takes_files and not over_ssh():  # An image pastes as no text.
        controller.spawn(partial(_from_clipboard, controller))
    elif takes_files and (paths := image_paths(text)):
        _attach(controller, paths, text)
    elif takes_files and _is_too_long(view.draft, text):
        _attach_text(controller, text)
    else:
        view.draft.insert(text)


def paste_from_clipboard(controller: SessionController) -> None:
    controller.spawn(partial(_from_clipboard, controller))


def is_text(pasted: str) -> bool:
    """Return False for a paste that looks like binary data."""
    return "\0" not in pasted and pasted.count("\ufffd") <= max(len(pasted) // 20, 1)


def _is_too_long(draft: Draft, text: str) -> bool:
    return size(text) > 1024 and size(draft.text) + size(text) > QUEUED_TEXT


async def _from_clipboard(controller: SessionController) -> None:
    takes_images = controller.shares_files and not controller.view.in_shell_mode
    if takes_images and (image := await clipboard_image()):
        _attach(controller, [image], "")
        return
    data = await clipboard_text() or b""
    if b"\0" in data:
        controller.flash(_NOT_TEXT)
    elif text := pasted_text(data.decode("utf-8", "replace")):
        paste(controller, text)
    else:
        controller.flash("nothing to paste")


def _attach_text(controller: SessionController, text: str) -> None:
    try:
        add_long_paste(controller.view.draft, str(save_attachment(text.encode(), ".txt")), text)
    except Failure as error:
        controller.view.draft.insert(text)
        controller.flash(f"kept as text: {error}")


def _attach(controller: SessionController, sources: Sequence[Path | bytes], as_text: str) -> None:
    """Save images in a thread and add their chips. If that fails, insert `as_text` instead."""

    async def process() -> None:
        try:
            stored = await trio.to_thread.run_sync(_stored, sources, held, abandon_on_cancel=True)
        except Failure as error:
            controller.view.draft.insert(as_text)
            controller.view.note(f"image not attached: {error}")
        else:
            for number, path in enumerate(stored):
                controller.view.draft.insert(" " if number else "")
                add_image(controller.view.draft, str(path))
        finally:
            controller.view.attaching -= 1

    draft = controller.view.draft
    held = [Path(draft.chips[chip]) for chip in image_chips(draft)]
    controller.view.attaching += 1
    controller.spawn(process)


def _stored(sources: Sequence[Path | bytes], held: Sequence[Path]) -> list[Path]:
    too_much = Failure(f"a message holds {_MOST_IMAGES} images and {_MOST_IMAGE_BYTES // MIB} MiB")
    if len(held) + len(sources) > _MOST_IMAGES:
        raise too_much
    stored = [attach_image(source) for source in sources]
    if sum(path.stat().st_size for path in (*held, *stored) if path.exists()) > _MOST_IMAGE_BYTES:
        raise too_much
    return stored
