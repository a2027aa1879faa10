"""Reads a command's prompt from exactly one of its words, a file and stdin."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from craze.cli.flags.waiting import PromptFlags
from craze.cli.stderr import say
from craze.client.follow.context import Deadline, TimedOutOrInterrupted
from craze.errors import Failure, UsageError
from craze.system.files import os_error_text, strict_text
from craze.system.stdio import STDIN, read_all, read_file
from protocol.control.limits import QUEUED_TEXT
from protocol.text import size

_FILE_BYTES = 8 * QUEUED_TEXT  # A prompt that fits is smaller than this, even in UTF-16 with CRLF.
_TOO_LONG = f"the prompt is over {QUEUED_TEXT >> 10} KiB; put the rest in a file, and name it"


async def read_prompt(
    words: Sequence[str], flags: PromptFlags, deadline: Deadline, prefix: str
) -> str:
    """Return the prompt. Raises `UsageError`, or `Failure` if its source cannot be read."""
    path = flags.prompt_file
    if words and path is not None:
        raise UsageError("the prompt is either words or --prompt-file, not both")
    if path == "":
        raise UsageError("--prompt-file needs a path, or - for stdin")
    if flags.remove_prompt_file and path in (None, "-"):
        raise UsageError("--remove-prompt-file needs --prompt-file with a file")
    if words:
        return _checked(os.fsencode(" ".join(words)).decode("utf-8", "replace"))
    if path is None and _has_no_input():
        raise UsageError("no prompt: pass it as words, with --prompt-file, or on stdin")
    data = await _read(None if path == "-" else path, deadline)
    if path and flags.remove_prompt_file:
        _remove(path, prefix)
    return _checked(_decoded(data))


def _has_no_input() -> bool:
    with suppress(OSError):
        return os.isatty(STDIN) or os.path.samestat(os.fstat(STDIN), Path(os.devnull).stat())
    return True


async def _read(path: str | None, deadline: Deadline) -> bytes | None:
    """Read a file, or stdin. Return None if it holds more than any prompt could."""
    source = path or "stdin"
    try:
        async with deadline.enforce():
            return await (
                read_file(path, limit=_FILE_BYTES) if path else read_all(limit=_FILE_BYTES)
            )
    except TimedOutOrInterrupted as cut_short:
        why = "interrupted while" if cut_short.interrupted else "timed out"
        raise Failure(f"{why} reading the prompt from {source}") from None
    except OSError as error:
        if error.errno == errno.EFBIG:
            return None
        raise Failure(f"cannot read the prompt from {source}: {os_error_text(error)}") from None


def _decoded(data: bytes | None) -> str:
    """Decode a prompt strictly. A guess at its encoding could give words that nobody wrote."""
    if data is None:
        raise UsageError(_TOO_LONG)
    if (text := strict_text(data)) is None:
        raise UsageError("the prompt is not UTF-8 text; save it as UTF-8")
    return text


def _checked(text: str) -> str:
    if not (text := text.strip()):
        raise UsageError("the prompt is empty")
    if size(text) > QUEUED_TEXT:
        raise UsageError(_TOO_LONG)
    return text


def _remove(path: str, prefix: str) -> None:
    """Delete the prompt's file. A device can be read like a file, but is never deleted."""
    file = Path(path)
    try:
        if file.is_char_device() or file.is_block_device() or file.parent == Path("/dev"):
            raise OSError(errno.EINVAL, "not a file")
        file.unlink()
    except OSError as error:
        say(f"cannot remove {path}: {os_error_text(error)}", prefix)
