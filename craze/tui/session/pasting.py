"""What a paste becomes: text, image chips, or a chip for text too long to send."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.attachments import save_attachment
from craze.tui.desktop.clipboard import clipboard_image, clipboard_text, over_ssh
from craze.tui.desktop.images import attach_image, image_paths
from craze.tui.session.controller import SessionController
from craze.tui.state.draft import Draft, pasted_text
from craze.tui.state.message import add_image, add_long_paste, image_chips
from protocol.control.limits import QUEUED_TEXT
from protocol.text import MIB, size

_MOST_IMAGES, _MOST_IMAGE_BYTES = 10, 15 * MIB
NOT_TEXT = "that paste is not text"


def paste(seat: SessionController, raw: str) -> None:
    view, text = seat.view, pasted_text(raw)
    takes_files = seat.shares_files and not view.in_shell_mode
    if not is_text(raw):
        seat.flash(NOT_TEXT)
    elif not text and takes_files and not over_ssh():  # What a terminal sends for an image.
        seat.spawn(partial(_from_clipboard, seat))
    elif takes_files and (paths := image_paths(text)):
        _attach(seat, paths, text)
    elif takes_files and _is_too_long(view.draft, text):
        _attach_text(seat, text)
    else:
        view.draft.insert(text)


def paste_from_clipboard(seat: SessionController) -> None:
    seat.spawn(partial(_from_clipboard, seat))


def is_text(pasted: str) -> bool:
    return "\0" not in pasted and pasted.count("\ufffd") <= max(len(pasted) // 20, 1)


def _is_too_long(draft: Draft, text: str) -> bool:
    return size(text) > 1024 and size(draft.text) + size(text) > QUEUED_TEXT


async def _from_clipboard(seat: SessionController) -> None:
    takes_images = seat.shares_files and not seat.view.in_shell_mode
    if takes_images and (image := await clipboard_image()):
        _attach(seat, [image], "")
    elif text := pasted_text((data := await clipboard_text() or b"").decode("utf-8", "replace")):
        paste(seat, "\0" if b"\0" in data else text)
    else:
        seat.flash("nothing to paste")


def _attach_text(seat: SessionController, text: str) -> None:
    try:
        add_long_paste(seat.view.draft, str(save_attachment(text.encode(), ".txt")), text)
    except Failure as error:
        seat.view.draft.insert(text)
        seat.flash(f"kept as text: {error}")


def _attach(seat: SessionController, sources: Sequence[Path | bytes], as_text: str) -> None:
    async def process() -> None:
        try:
            stored = await trio.to_thread.run_sync(_stored, sources, held, abandon_on_cancel=True)
        except Failure as error:
            seat.view.draft.insert(as_text)
            seat.view.note(f"image not attached: {error}")
        else:
            for number, path in enumerate(stored):
                seat.view.draft.insert(" " * bool(number))
                add_image(seat.view.draft, str(path))
        finally:
            seat.view.attaching -= 1

    draft = seat.view.draft
    held = [Path(draft.chips[chip]) for chip in image_chips(draft)]
    seat.view.attaching += 1
    seat.spawn(process)


def _stored(sources: Sequence[Path | bytes], held: Sequence[Path]) -> list[Path]:
    too_much = Failure(f"a message holds {_MOST_IMAGES} images and {_MOST_IMAGE_BYTES // MIB} MiB")
    if len(held) + len(sources) > _MOST_IMAGES:
        raise too_much
    stored = [attach_image(source) for source in sources]
    if sum(path.stat().st_size for path in (*held, *stored) if path.exists()) > _MOST_IMAGE_BYTES:
        raise too_much
    return stored
