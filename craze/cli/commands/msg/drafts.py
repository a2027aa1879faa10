"""The message that `craze msg send` or `pub` was given: its text, its thread and its sender."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from craze.cli.find_session import find_subject
from craze.client.find import checked_token
from craze.errors import Failure, UsageError
from craze.store.callers import own_session_id
from craze.store.message_rules import (
    BODY_BYTES,
    TOO_LONG,
    USER,
    MessageDraft,
    Sender,
    checked_body,
    checked_stream,
)
from craze.system.files import decode_text, os_error_text
from craze.system.stdio import STDIN, read_all, read_file

_FILE_BYTES = 8 * BODY_BYTES  # A text that fits is smaller than this, even in UTF-16 with CRLF.
_FILE = Parameter(
    name=["--file", "-f"],
    help="Read the text from a file, or from stdin for -.",
    metavar="FILE",
    allow_leading_hyphen=True,
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DraftFlags:
    file: Annotated[str | None, _FILE] = None
    thread: Annotated[
        str, Parameter(help="The id of the thread's first message.", metavar="ID")
    ] = ""
    reply_to: Annotated[str, Parameter(help="Where replies should go.", metavar="STREAM")] = ""
    no_reply: Annotated[bool, Parameter(help="Say that no reply is wanted.")] = False


NO_DRAFT_FLAGS = DraftFlags()


async def read_draft(words: Sequence[str], flags: DraftFlags) -> MessageDraft:
    """Raises `UsageError`, or `Failure` if the file cannot be read."""
    if words and flags.file is not None:
        raise UsageError("the message is either words or --file, not both")
    thread = flags.thread and checked_token(flags.thread, "--thread")
    reply_to = flags.reply_to and checked_stream(flags.reply_to)
    body = " ".join(words) if words else await _read(flags.file)
    return MessageDraft(_sender(), checked_body(body), thread, reply_to, flags.no_reply)


async def _read(path: str | None) -> str:
    if path == "" or (path is None and os.isatty(STDIN)):
        raise UsageError("no message: pass it as words, with --file, or on stdin")
    path = None if path == "-" else path
    try:
        data = await (read_file(path, limit=_FILE_BYTES) if path else read_all(limit=_FILE_BYTES))
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise UsageError(TOO_LONG) from None
        raise Failure(
            f"cannot read the message from {path or 'stdin'}: {os_error_text(error)}"
        ) from None
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := decode_text(data, "strict")):
            return text.strip("\n")
    raise UsageError("the message is not UTF-8 text; save it as UTF-8")


def _sender() -> Sender:
    if not (session_id := own_session_id()):
        return Sender(f"pid:{os.getppid()}", USER)
    with suppress(Failure):  # The session of `craze prompt` is listed nowhere.
        if row := find_subject(session_id).row:
            return Sender(session_id, row.title)
    return Sender(session_id)
