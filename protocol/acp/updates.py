"""The notification `session/update`, in all its kinds."""

from typing import Any, TypeAlias

from protocol.acp.calls import dig_text
from protocol.codec import Open, member
from protocol.control.tools import ToolStatus
from protocol.frozen import frozen

METHOD = "session/update"
MESSAGE, THOUGHT, USER = "agent_message_chunk", "agent_thought_chunk", "user_message_chunk"

Chunk: TypeAlias = tuple[str, str, str, object]
"""The session's id, the kind, the text, and the message's id if it has one."""


def read_chunk(params: Any) -> Chunk | None:
    """The chunk in `params`, if it is one. Chunks are most of the traffic, so this skips cattrs."""
    try:
        update = params["update"]
        if (kind := update["sessionUpdate"]) not in (MESSAGE, THOUGHT, USER):
            return None
        session_id, text = params["sessionId"], update["content"].get("text")
    except (KeyError, TypeError, AttributeError):
        return None
    if type(text) is not str:
        text = text_of_block(update["content"])
    return (session_id, kind, text, update.get("messageId")) if type(session_id) is str else None


def text_of_block(block: object) -> str:
    """A content block as text. One that has none is named in brackets."""
    match dig_text(block, "type"):
        case "image" | "audio" as kind:
            return f"[{kind}]"
        case "resource_link":
            return f"[{dig_text(block, 'name')}]({dig_text(block, 'uri')})"
        case "resource":
            return dig_text(block, "resource", "text") or f"[{dig_text(block, 'resource', 'uri')}]"
        case _:
            return dig_text(block, "text")


@frozen
class ToolContent:
    type: str
    content: object = None
    path: str = ""
    old_text: str = ""
    new_text: str = ""
    meta: object = member(None, name="_meta")


@frozen
class ToolUpdate:
    """Each member that is given replaces the old one."""

    TAG = ("sessionUpdate", "tool_call_update")
    tool_call_id: str
    title: str = ""
    name: str = ""
    kind: str = ""
    status: Open[ToolStatus] = ""
    content: tuple[object, ...] | None = None
    locations: tuple[object, ...] | None = None
    raw_input: object = None
    raw_output: object = None
    meta: object = member(None, name="_meta")


@frozen
class ToolCall(ToolUpdate):
    TAG = ("sessionUpdate", "tool_call")


@frozen
class PlanEntry:
    content: str
    status: str = "pending"
    id: str = ""


@frozen
class PlanUpdate:
    TAG = ("sessionUpdate", "plan")
    entries: tuple[object, ...]


@frozen
class CommandsUpdate:
    TAG = ("sessionUpdate", "available_commands_update")
    available_commands: tuple[object, ...]


@frozen
class ModeUpdate:
    TAG = ("sessionUpdate", "current_mode_update")
    current_mode_id: str


@frozen
class OptionsUpdate:
    TAG = ("sessionUpdate", "config_option_update")
    config_options: tuple[object, ...]


@frozen
class InfoUpdate:
    TAG = ("sessionUpdate", "session_info_update")
    title: str = ""
    meta: object = member(None, name="_meta")


@frozen
class Cost:
    amount: float
    currency: str


@frozen
class UsageUpdate:
    TAG = ("sessionUpdate", "usage_update")
    used: int
    size: int = 0
    cost: Cost | None = None
    meta: object = member(None, name="_meta")


@frozen
class SubagentUpdate:
    """A draft of ACP: a sub-agent of this session has begun, or has changed its state."""

    TAG = ("sessionUpdate", "subagent_update")
    session_id: str
    title: str = ""
    state: object = None


@frozen
class SubagentMessageUpdate:
    """A draft of ACP: a message between a session and its sub-agent."""

    TAG = ("sessionUpdate", "session_message")
    message_id: str = ""
    sender_session_id: str = ""
    recipient_session_id: str = ""
    content: tuple[object, ...] = ()


@frozen
class OtherUpdate:
    TAG = ("sessionUpdate", "")


Update: TypeAlias = (
    ToolCall
    | ToolUpdate
    | PlanUpdate
    | CommandsUpdate
    | ModeUpdate
    | OptionsUpdate
    | InfoUpdate
    | UsageUpdate
    | SubagentUpdate
    | SubagentMessageUpdate
    | OtherUpdate
)


@frozen
class SessionUpdate:
    session_id: str
    update: Update
