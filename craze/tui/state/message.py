"""What a draft with chips becomes when it is sent."""

from typing import NamedTuple

from craze.tui.state.draft import Draft
from protocol.text import KIB, size

_IMAGE = "[Image #"


class OutgoingPrompt(NamedTuple):
    text: str
    images: tuple[str, ...] = ()


def image_chips(draft: Draft) -> list[str]:
    """Those that are still whole, in the order of their numbers."""
    return [chip for chip in draft.chips if chip.startswith(_IMAGE) and chip in draft.text]


def add_image(draft: Draft, path: str) -> None:
    _add(draft, f"{_IMAGE}{_next_number(draft, _IMAGE)}]", path)


def add_long_paste(draft: Draft, path: str, text: str) -> None:
    _add(draft, f"[Pasted #{_next_number(draft, '[Pasted')} · {size(text) // KIB} KiB]", path)


def message_of(draft: Draft, *, images_as_paths: bool = False) -> OutgoingPrompt:
    """Images are numbered afresh, since the agent counts only those that it gets."""
    text, images = draft.text.strip(), image_chips(draft)
    for number, chip in enumerate(images, 1):
        path = f": {draft.chips[chip]}" if images_as_paths else ""
        text = text.replace(chip, f"{_IMAGE}{number}{path}]")
    for chip, path in draft.chips.items():
        if not chip.startswith(_IMAGE):
            text = text.replace(chip, f"[Pasted text: {path}]")
    return OutgoingPrompt(
        text, () if images_as_paths else tuple(draft.chips[chip] for chip in images)
    )


def _next_number(draft: Draft, kind: str) -> int:
    return 1 + sum(chip.startswith(kind) for chip in draft.chips)


def _add(draft: Draft, chip: str, path: str) -> None:
    draft.chips[chip] = path
    draft.insert(chip)
