"""`craze msg`: send and read direct messages and topics, for agents and for people."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import trio
from cyclopts import App, Parameter

from craze.agents.known_keys import without_keys
from craze.cli.find_session import find_session
from craze.cli.flags.checks import exclusive
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.cli.signals import cancel_on_signal, fail_on_signal
from craze.cli.stderr import say
from craze.client.find import checked_token
from craze.errors import Failure, UsageError
from craze.store.callers import own_session_id
from craze.store.config import load_config
from craze.store.message_rules import (
    BODY_BYTES,
    INBOX,
    SYSTEM_TOPICS,
    TOO_LONG,
    USER,
    InboxMessage,
    MessageDraft,
    Sender,
    checked_body,
    checked_stream,
    checked_topic,
    described_sender,
    inbox_of,
)
from craze.store.messages import acknowledge, list_streams, publish, read_position, read_stream
from craze.store.metadata_rules import SessionMetadata, descendants
from craze.store.session_metadata import read_all_metadata
from craze.system.files import os_error_text, strict_text
from craze.system.ids import short_id
from craze.system.processes import parent_pid
from craze.system.stdio import STDIN, read_all, read_file, write_stdout
from craze.system.terminal_text import strip_controls
from protocol.codec import to_json

POLL_SECONDS = 0.2
_FILE_BYTES = 8 * BODY_BYTES  # A text that fits is smaller than this, even in UTF-16 with CRLF.
_FILE = Parameter(
    name=["--file", "-f"],
    help="Read the text from a file, or from stdin for -.",
    metavar="FILE",
    allow_leading_hyphen=True,
)
_TOPIC = Parameter(name=["--topic", "-t"], help="The topic.", metavar="NAME")
_Reader = Annotated[
    str | None, Parameter(help="Act as this session, and not as the caller.", metavar="ID")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    all_: Annotated[bool, Parameter(name=["--all", "-a"], help="Those already read too.")] = False
    ack: Annotated[bool, Parameter(help="Mark what is printed as read.")] = False
    wait: Annotated[
        bool, Parameter(name=["--wait", "-w"], help="If there is none, wait for one.")
    ] = False
    follow: Annotated[
        bool, Parameter(name=["--follow", "-F"], help="Go on printing them as they come.")
    ] = False
    thread: Annotated[str, Parameter(help="Only this thread's.", metavar="ID")] = ""
    json: Annotated[bool, Parameter(help="Print each as a line of JSON.")] = False


NO_READ_FLAGS = ReadFlags()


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


msg = App(name="msg", version_flags=())


@msg.command(sort_key=1, help="Send a direct message, and wake its receiver.")
async def send(
    *words: Annotated[
        str, Parameter(name="ID TEXT", help="The receiver (a session, or `user`), and the text.")
    ],
    children: Annotated[bool, Parameter(help="To this session's descendants; no ID.")] = False,
    parent: Annotated[bool, Parameter(help="To this session's parent; no ID.")] = False,
    quiet: Annotated[bool, Parameter(name=["--quiet", "-q"], help="Wake nobody.")] = False,
    flags: DraftFlags = NO_DRAFT_FLAGS,
    json: Json = False,
) -> None:
    from craze.client.direct_messages import send_message

    exclusive(children=children, parent=parent)
    if children or parent:
        receivers = _relatives(children=children)
    elif words:
        receivers, words = [_whole_id(words[0])], words[1:]
    else:
        raise UsageError("name the receiver, or pass --parent or --children")
    draft = await read_draft(words, flags)
    for receiver in receivers:
        sent = await send_message(receiver, draft, wake=not quiet, load=not children)
        short = short_id(receiver)
        if sent.reason:
            say(f"{short} has the message, but is not woken: {sent.reason}", "craze msg send")
        shown = {**to_json(sent.message), "wakes": sent.wakes, "reason": sent.reason}
        await write_stdout(json_line(shown) if json else f"sent {sent.message.id} to {short}\n")


@msg.command(sort_key=2, help="Print the unread direct messages.")
async def inbox(*, flags: ReadFlags = NO_READ_FLAGS, session: _Reader = None) -> None:
    reader = _reader(session)
    await print_stream(reader, inbox_of(reader), flags)


@msg.command(sort_key=3, help="Publish a message on a topic.")
async def pub(
    *words: Annotated[str, Parameter(name="TEXT", help="The text.")],
    topic: Annotated[str, _TOPIC],
    flags: DraftFlags = NO_DRAFT_FLAGS,
    json: Json = False,
) -> None:
    topic, draft = checked_topic(topic), await read_draft(words, flags)
    draft = replace(draft, body=without_keys(draft.body))
    message = await trio.to_thread.run_sync(publish, topic, draft, load_config().messages)
    await write_stdout(json_line(message) if json else f"published {message.id} on {topic}\n")


@msg.command(sort_key=4, help="Print a topic's unread messages.")
async def sub(
    *, topic: Annotated[str, _TOPIC], flags: ReadFlags = NO_READ_FLAGS, session: _Reader = None
) -> None:
    await print_stream(_reader(session), checked_topic(topic), flags)


@msg.command(sort_key=5, help="Mark a whole topic read, or without one the inbox.")
def ack(
    *, topic: Annotated[str | None, _TOPIC] = None, session: _Reader = None, json: Json = False
) -> None:
    reader = _reader(session)
    stream = inbox_of(reader) if topic is None else checked_topic(topic)
    count = acknowledge(reader, stream)
    shown = {"stream": stream, "acknowledged": count}
    print(json_line(shown) if json else f"marked {count} read in {stream}\n", end="")


@msg.command(sort_key=6, help="List the topics, with their counts of messages.")
def topics(
    *,
    system: Annotated[bool, Parameter(help="Include inboxes and _system.* topics.")] = False,
    session: _Reader = None,
    json: Json = False,
) -> None:
    streams = list_streams(_reader(session))
    found = [each for each in streams if system or not each.name.startswith((INBOX, SYSTEM_TOPICS))]
    rows = [(each.name, str(each.total), str(each.unread)) for each in found]
    table = aligned([("TOPIC", "TOTAL", "UNREAD"), *rows]) if rows else "no topics\n"
    print(json_line({"topics": found}) if json else table, end="")


def _whole_id(wanted: str) -> str:
    return USER if wanted == USER else find_session(wanted).session_id


def _reader(session: str | None) -> str:
    """Say whose read position is meant: `--session`, the calling session, or the user."""
    return (own_session_id() or USER) if session is None else _whole_id(session)


def _relatives(*, children: bool) -> list[str]:
    """Return the ids of this session's descendants, or of its parent, unless deleted."""
    if not (me := own_session_id()):
        raise UsageError(f"--{'children' if children else 'parent'} works only inside a session")
    all_metadata = read_all_metadata()
    found = (
        descendants(all_metadata, me)
        if children
        else [all_metadata.get(me, SessionMetadata()).parent]
    )
    if kept := [
        each for each in found if each and not all_metadata.get(each, SessionMetadata()).deleted_at
    ]:
        return kept
    raise Failure(f"this session has no {'children' if children else 'parent'}")


async def print_stream(reader: str, stream: str, flags: ReadFlags) -> None:
    """Print the messages of an inbox or a topic, for `inbox` and `sub`."""
    exclusive(wait=flags.wait, follow=flags.follow)
    exclusive(ack=flags.ack, thread=flags.thread)  # A read position cannot skip other threads.
    if flags.thread:
        checked_token(flags.thread, "--thread")
    async with cancel_on_signal() if flags.follow else fail_on_signal():
        await _print_pages(reader, stream, flags)


def plain_message(message: InboxMessage) -> str:
    """Format a message. Its body stands behind a bar, so it cannot pass for another message."""
    head = [message.id, message.created_at[:19] + "Z", f"from {described_sender(message)}"]
    if message.thread_id != message.id:
        head.append(f"thread {message.thread_id}")
    if message.no_reply or message.reply_to:
        head.append("no reply wanted" if message.no_reply else f"reply to {message.reply_to}")
    body = [f"  │ {line}".rstrip() for line in strip_controls(message.body).splitlines()]
    return "\n".join(["  ".join(head), *body]) + "\n"


async def _print_pages(reader: str, stream: str, flags: ReadFlags) -> None:
    """Print the messages a page at a time.

    A page is marked read only after it is written, so a reader that dies loses none.
    """
    start = seq = 0 if flags.all_ else await trio.to_thread.run_sync(read_position, reader, stream)
    while True:
        if page := await trio.to_thread.run_sync(
            partial(read_stream, stream, after=seq, thread_id=flags.thread)
        ):
            await write_stdout("".join(map(json_line if flags.json else plain_message, page)))
            seq = page[-1].seq
            if flags.ack:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(acknowledge, reader, stream, seq)
        elif flags.follow or (flags.wait and seq == start):
            await trio.sleep(POLL_SECONDS)
        else:
            return


async def read_draft(words: Sequence[str], flags: DraftFlags) -> MessageDraft:
    """Build the message that `send` or `pub` was given.

    Raises `UsageError`, or `Failure` if its file cannot be read.
    """
    if words and flags.file is not None:
        raise UsageError("the message is either words or --file, not both")
    thread = flags.thread and checked_token(flags.thread, "--thread")
    reply_to = flags.reply_to and checked_stream(flags.reply_to)
    body = " ".join(words) if words else await _read_body(flags.file)
    return MessageDraft(_sender(), checked_body(body), thread, reply_to, flags.no_reply)


async def _read_body(path: str | None) -> str:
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
    if (text := strict_text(data)) is None:
        raise UsageError("the message is not UTF-8 text; save it as UTF-8")
    return text.strip("\n")


def _sender() -> Sender:
    """Name the sender: the session that this runs inside, or else the user."""
    if not (session_id := own_session_id()):
        return Sender(f"pid:{parent_pid()}", USER)
    with suppress(Failure):  # The session of `craze prompt` is listed nowhere.
        if row := find_session(session_id).row:
            return Sender(session_id, row.title)
    return Sender(session_id)
