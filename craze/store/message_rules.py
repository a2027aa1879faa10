"""Messages between sessions: their types, their limits, and when one wakes a session. No I/O.

A stream is a list of messages: either a session's inbox, or a topic that anyone can read.
"""

import re
from typing import ClassVar

from craze.errors import UsageError
from craze.store.config_tables import MessageLimits
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from protocol.codec import member
from protocol.frozen import frozen
from protocol.text import KIB, size
from protocol.times import Time

MESSAGES_FILE = "messages.db"
BODY_BYTES = 256 * KIB
TOO_LONG = f"a message is at most {BODY_BYTES // KIB} KiB"
INBOX = "inbox:"
SYSTEM_TOPICS = "_system."
USER = "user"
"""The name that a person has as a reader, and as the owner of an inbox."""
_TOPIC = re.compile(r"\w[\w./-]{0,127}")


@frozen
class Sender:
    id: str
    """A session's id, `pid:<pid>` for a process outside any session, or `craze`."""
    name: str = ""

    @property
    def is_session(self) -> bool:
        return self.id != CRAZE.id and not self.id.startswith("pid:")


CRAZE = Sender("craze", "craze")


@frozen
class MessageDraft:
    sender: Sender
    body: str
    thread_id: str = ""
    reply_to: str = ""
    no_reply: bool = False


@frozen
class InboxMessage:
    SNAKE_CASE: ClassVar[bool] = True
    id: str
    seq: int
    """Its position in its stream, from 1."""
    stream: str
    body: str
    sender_id: str
    sender_name: str
    thread_id: str
    reply_to: str
    created_at: Time
    no_reply: bool = member(False)


@frozen
class Topic:
    name: str
    total: int
    unread: int


def inbox_of(session_id: str) -> str:
    return INBOX + session_id


def described_sender(message: InboxMessage) -> str:
    """`user`, `craze`, or `session 175bfe79 (its title)`, fit for one line."""
    name = row_text(message.sender_name, 60)
    if not Sender(message.sender_id).is_session:
        return name or message.sender_id
    return f"session {short_id(message.sender_id)}" + (f" ({name})" if name else "")


def checked_topic(name: str) -> str:
    if not _TOPIC.fullmatch(name):
        raise UsageError("a topic is 1 to 128 letters, digits, '_', '.', '/' or '-'")
    return name


def checked_stream(name: str) -> str:
    """Check the name of a topic or an inbox. Raises `UsageError`."""
    checked_topic(name.removeprefix(INBOX))
    return name


def checked_body(body: str) -> str:
    if not body.strip():
        raise UsageError("the message is empty")
    if size(body) > BODY_BYTES:
        raise UsageError(TOO_LONG)
    return body.encode("utf-8", "replace").decode()


def why_not_wake(sender: Sender, hops: int, recent_wakes: int, limits: MessageLimits) -> str:
    """Why a message may not wake its receiver, or `""` if it may.

    `hops` is the length of the chain of wakes that led to it: A wakes B, whose turn wakes C, and so
    on. A refused wake is never made later, which is what stops sessions from waking each other for
    ever.
    """
    if not sender.is_session:
        return ""
    if hops > limits.max_hops:
        return f"sessions have woken each other {limits.max_hops} times in a row"
    if recent_wakes >= limits.wakes_per_hour:
        return f"it was woken {recent_wakes} times in the last hour"
    return ""
