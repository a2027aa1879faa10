"""The texts that craze sends to a model, which are kept as Markdown under `texts/`."""

from pathlib import Path
from string import Template

_FOLDER = Path(__file__).with_name("texts")
# They are all read at import, so that a reinstall cannot change or remove one under a running host.
_TEXTS = {
    path.relative_to(_FOLDER).with_suffix("").as_posix(): path.read_text("utf-8").strip()
    for path in _FOLDER.rglob("*.md")
}


def prompt_text(name: str, /, **values: object) -> str:
    """The text in `texts/<name>.md`, with each `$value` filled in."""
    return Template(_TEXTS[name]).substitute(values)


def has_prompt_text(name: str) -> bool:
    return name in _TEXTS
