"""`craze msg`: direct messages and topics, for agents and for people."""

from typing import Annotated

import trio
from cyclopts import App, Parameter

from craze.cli.commands.msg.drafts import NO_DRAFT_FLAGS, DraftFlags, read_draft
from craze.cli.commands.msg.reading import NO_READ_FLAGS, ReadFlags, print_stream
from craze.cli.find_session import find_subject
from craze.cli.flags.checks import exclusive
from craze.cli.output.json_lines import Json, json_line
from craze.cli.output.table import aligned
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from craze.store.callers import own_session_id
from craze.store.config import load_config
from craze.store.message_rules import INBOX, SYSTEM_TOPICS, USER, checked_topic, inbox_of
from craze.store.messages import acknowledge, list_streams, publish
from craze.store.metadata_rules import SessionMetadata, descendants
from craze.store.session_metadata import read_all_metadata
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from protocol.codec import to_json

_TOPIC = Parameter(name=["--topic", "-t"], help="The topic.", metavar="NAME")
_Reader = Annotated[
    str | None, Parameter(help="Act as this session, and not as the caller.", metavar="ID")
]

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
    return USER if wanted == USER else find_subject(wanted).session_id


def _reader(session: str | None) -> str:
    return (own_session_id() or USER) if session is None else _whole_id(session)


def _relatives(*, children: bool) -> list[str]:
    if not (me := own_session_id()):
        raise UsageError(f"--{'children' if children else 'parent'} works only inside a session")
    identities = read_all_metadata()
    found = (
        descendants(identities, me) if children else [identities.get(me, SessionMetadata()).parent]
    )
    if kept := [
        each for each in found if each and not identities.get(each, SessionMetadata()).deleted_at
    ]:
        return kept
    raise Failure(f"this session has no {'children' if children else 'parent'}")
