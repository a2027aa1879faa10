"""The kinds of line in a journal. The writer stamps each with `ts`."""

import os
import sys
from collections.abc import Mapping
from dataclasses import field
from typing import ClassVar, TypeAlias

from craze import __version__
from protocol.codec import leftovers, member
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen
from protocol.times import Time

FORMAT = 1
EVENT_CODEC = 1


@frozen(kw_only=True)
class _Line:
    ts: Time = ""
    truncated: bool = False


@frozen(kw_only=True)
class JournalHeader(_Line):
    """The first line: which run of which agent this is."""

    TAG: ClassVar = ("type", "header")
    format: int = member(FORMAT, required=True)
    event_codec: int = member(EVENT_CODEC, always=True)
    incarnation: str
    craze_version: str = member(__version__, always=True)
    system: str = member(sys.platform, name="os", always=True)
    arch: str = member(os.uname().machine, always=True)
    provider: str
    agent_binary: str = member("", always=True)
    cwd: str
    force: bool = member(True, always=True)
    interactive: bool = member(False, always=True)
    mode: str = member("", always=True)
    pid: int = member(0, always=True)
    run: int = 0
    """The run's number in its session, from 1. It is 0 in journals of the first release."""
    follows: str = ""
    """The incarnation whose transcript this run continues. Empty if this run has its beginning."""
    in_ledger: bool = False
    """The host writes what the run uses to the usage ledger, so nobody counts it from here."""
    launch: LaunchSpec | None = None
    """The settings that the run began with. The first release left them out."""


@frozen(kw_only=True)
class SessionNote(_Line):
    """The agent has opened or loaded its session."""

    TAG: ClassVar = ("type", "session")
    provider_session_id: str
    loaded_from: str = ""
    agent_binary: str = ""
    provider: str = ""
    """Set if this is not the header's provider, because a fallback has taken over."""


@frozen(kw_only=True)
class PromptNote(_Line):
    """A prompt as it was typed. Its `kind` is `prompt` or `interject`."""

    TAG: ClassVar = ("type", "prompt")
    attempt: int
    text: str
    kind: str = member("prompt", always=True)


@frozen(kw_only=True)
class PromptEndNote(_Line):
    """How the prompt with the same `attempt` ended."""

    TAG: ClassVar = ("type", "prompt_end")
    attempt: int
    stop_reason: str = ""
    err_class: str = ""
    err_message: str = ""
    duration_ms: int


@frozen(kw_only=True)
class DiagNote(_Line):
    """Something for whoever debugs the run. The fields are scalars or lists of strings."""

    TAG: ClassVar = ("type", "diag")
    kind: str
    fields: Mapping[str, object] = field(default_factory=dict, metadata={"always": True})


@frozen(kw_only=True)
class Omitted:
    """Why an event's line holds no event."""

    reason: str
    bytes: int = 0
    error: str = ""


@frozen(kw_only=True)
class EventLine(_Line):
    """An event as clients got it, still as JSON."""

    TAG: ClassVar = ("type", "event")
    seq: int
    at: Time = ""
    event_type: str
    event: object = None
    omitted: Omitted | None = None


@frozen(kw_only=True)
class OtherLine(_Line):
    """A kind of line that this release does not know."""

    TAG: ClassVar = ("type", "")
    members: Mapping[str, object] = leftovers()


Note: TypeAlias = SessionNote | PromptNote | PromptEndNote | DiagNote
JournalLine: TypeAlias = JournalHeader | Note | EventLine | OtherLine
