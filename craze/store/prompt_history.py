"""`history.jsonl`: the prompts typed into the TUI, one to a line, shared by every terminal."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from craze.store.paths import craze_dir
from craze.system.directories import make_directories
from craze.system.files import remove_temporaries, replace_file
from craze.system.locks import lock_within, require_lock
from craze.system.redaction import MARKER
from protocol.codec import decode, encode, member
from protocol.frozen import frozen
from protocol.text import KIB, MIB, size

_VERSION = 1
_READ_BYTES = 2 * MIB
_LONGEST_PROMPT = 32 * KIB
_IMAGE_PATH = re.compile(r"(\[Image #\d+): [^]]*")


@frozen(kw_only=True)
class _Line:
    version: int = member(_VERSION, always=True)
    text: str
    session: str = ""
    """The session that it was typed in. Empty for a prompt typed in the session list."""


def history_path() -> Path:
    return craze_dir() / "history.jsonl"


def read_history() -> list[str]:
    """The distinct prompts in the file's last 2 MiB, newest first. Never raises."""
    try:
        with history_path().open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _READ_BYTES, 0))
            lines = file.read().splitlines()
    except OSError:
        return []
    prompts: dict[str, None] = {}
    for entry in map(_decoded, reversed(lines)):
        if entry and entry.version == _VERSION:
            prompts[entry.text] = None
    return list(prompts)


def add_to_history(text: str, session_id: str = "") -> None:
    """Append a prompt with one write. A failure is ignored, since it loses only this entry."""
    if size(text) > _LONGEST_PROMPT:
        return
    with suppress(OSError):
        make_directories(craze_dir())
        with lock_within(_lock_path(), 0.2) or nullcontext():
            _append(encode(_Line(text=text, session=session_id)) + b"\n")


def forget_prompts(
    session_ids: Collection[str],
    prompts: Collection[str],
    before: Callable[[Sequence[bytes]], object],
) -> None:
    """Erase these sessions' prompts from the history. Raises `OSError` or `Failure`.

    A line that names no session is erased if it matches one of theirs, or one of `prompts`.
    `before` is called with the lines just before they are erased.
    """
    if not history_path().exists():
        before([])
        return
    with require_lock(_lock_path(), 60):
        texts = history_path().read_bytes().splitlines()
        lines = {text: _decoded(text) for text in texts}
        own = {line.text for line in lines.values() if line and line.session in session_ids}
        is_theirs = _matcher({*own, *prompts})
        gone = {
            text
            for text, line in lines.items()
            if line and (line.session in session_ids if line.session else is_theirs(line.text))
        }
        before([text for text in texts if text in gone])
        remove_temporaries(target := history_path().resolve())
        if gone:
            replace_file(target, b"".join(text + b"\n" for text in texts if text not in gone))


def _matcher(prompts: Collection[str]) -> Callable[[str], bool]:
    """A test of whether a typed prompt is one of `prompts`.

    Those come from journals, where image paths are left out and keys are redacted.
    """
    exact = {_IMAGE_PATH.sub(r"\1", text).strip() for text in prompts}
    parts = [text.split(MARKER) for text in exact if MARKER in text]
    redacted = [re.compile(r"\S+".join(map(re.escape, each))) for each in parts if any(each)]

    def matches(typed: str) -> bool:
        text = _IMAGE_PATH.sub(r"\1", typed).strip()
        return text in exact or any(pattern.fullmatch(text) for pattern in redacted)

    return matches


def _decoded(text: bytes) -> _Line | None:
    with suppress(ValueError):
        return decode(_Line, text)
    return None


def _append(line: bytes) -> None:
    descriptor = os.open(history_path(), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        end = os.fstat(descriptor).st_size
        is_torn = end > 0 and os.pread(descriptor, 1, end - 1) != b"\n"
        os.write(descriptor, b"\n" + line if is_torn else line)
    finally:
        os.close(descriptor)


def _lock_path() -> Path:
    return craze_dir() / "history.jsonl.lock"
