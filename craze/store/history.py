"""The prompts typed into the TUI, one to a line of `history.jsonl`, shared by every terminal."""

import os
from contextlib import suppress
from pathlib import Path

from craze.store.paths import craze_dir
from craze.system.directories import make_directories
from protocol.codec import decode, encode, member
from protocol.frozen import frozen
from protocol.text import KIB, MIB, size

_VERSION = 1
_READ_BYTES = 2 * MIB
_LONGEST_PROMPT = 32 * KIB


@frozen(kw_only=True)
class _Line:
    version: int = member(_VERSION, always=True)
    text: str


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
    for line in reversed(lines):
        with suppress(ValueError):
            if (entry := decode(_Line, line)).version == _VERSION:
                prompts[entry.text] = None
    return list(prompts)


def add_to_history(text: str) -> None:
    """Append in one write. History is a convenience, so a failure costs only this entry."""
    if size(text) > _LONGEST_PROMPT:
        return
    with suppress(OSError):
        make_directories(craze_dir())
        descriptor = os.open(history_path(), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            end = os.fstat(descriptor).st_size
            is_torn = end > 0 and os.pread(descriptor, 1, end - 1) != b"\n"
            os.write(descriptor, b"\n" * is_torn + encode(_Line(text=text)) + b"\n")
        finally:
            os.close(descriptor)
