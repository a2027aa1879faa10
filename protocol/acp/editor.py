"""ACP from the agent's side: what `craze acp` reads from an editor, and what it sends there.

The other modules read real agents, and so leave most members optional. Here each member that the
schema requires has no default, so it is always written. A member typed `Any` holds a dataclass.
"""

from dataclasses import field
from typing import Any, TypeAlias

from protocol.acp.prompts import ImageBlock, TextBlock
from protocol.acp.sessions import ListedSession, Pair
from protocol.codec import member
from protocol.frozen import frozen

NOT_FOUND = -32002


# From the editor.


@frozen
class EditorMcpServer:
    """A server of any transport. All but its name may hold secrets."""

    name: str
    type: str = "stdio"
    command: str = field(default="", repr=False)
    args: tuple[str, ...] = field(default=(), repr=False)
    env: tuple[Pair, ...] = field(default=(), repr=False)
    url: str = field(default="", repr=False)
    headers: tuple[Pair, ...] = field(default=(), repr=False)


@frozen
class SessionOpening:
    """The params of `session/new`, and with an id those of `session/load`."""

    cwd: str
    mcp_servers: tuple[EditorMcpServer, ...] = ()
    session_id: str = ""


@frozen
class SessionListQuery:
    METHOD = "session/list"
    cwd: str = ""
    cursor: str = ""


@frozen
class LinkBlock:
    TAG = ("type", "resource_link")
    uri: str


@frozen
class ResourceContents:
    uri: str
    text: str | None = None
    blob: str = ""
    mime_type: str = ""


@frozen
class ResourceBlock:
    TAG = ("type", "resource")
    resource: ResourceContents


EditorBlock: TypeAlias = TextBlock | ImageBlock | LinkBlock | ResourceBlock


@frozen
class EditorPrompt:
    session_id: str
    prompt: tuple[EditorBlock, ...]


# To the editor.


@frozen
class SessionPage:
    sessions: tuple[ListedSession, ...]
    next_cursor: str = ""


@frozen
class OfferedMode:
    id: str
    name: str
    description: str = ""


@frozen
class OfferedModes:
    current_mode_id: str
    available_modes: tuple[OfferedMode, ...]


@frozen
class OfferedValue:
    value: str
    name: str
    description: str = ""


@frozen
class OfferedOption:
    TAG = ("type", "select")
    id: str
    name: str
    current_value: str
    options: tuple[OfferedValue, ...]
    category: str = ""


@frozen
class OfferedSettings:
    """The reply to a new session, a load or a change of option."""

    config_options: tuple[OfferedOption, ...]
    modes: OfferedModes | None = None
    session_id: str = ""


@frozen
class OfferedCommand:
    name: str
    description: str
    input: object = None


@frozen
class StopReason:
    stop_reason: str


@frozen
class ChunkUpdate:
    session_update: str
    content: TextBlock


@frozen
class ShownText:
    TAG = ("type", "content")
    content: TextBlock


@frozen
class ShownDiff:
    TAG = ("type", "diff")
    path: str
    new_text: str
    old_text: str = ""


@frozen
class ShownPath:
    path: str


@frozen
class ShownCall:
    """A tool call. It is an update if `session_update` says which, and else part of a request."""

    tool_call_id: str
    session_update: str = ""
    title: str = ""
    kind: str = ""
    status: str = ""
    content: tuple[Any, ...] = ()
    locations: tuple[ShownPath, ...] = ()
    raw_input: object = None


@frozen
class ShownTask:
    content: str
    status: str
    priority: str = member("medium", always=True)


@frozen
class ShownUsage:
    TAG = ("sessionUpdate", "usage_update")
    used: int
    size: int
    cost: Any = None


@frozen
class UpdateNotification:
    session_id: str
    update: Any


@frozen
class OfferedAnswer:
    option_id: str
    name: str
    kind: str


@frozen
class PermissionRequest:
    session_id: str
    tool_call: ShownCall
    options: tuple[OfferedAnswer, ...]


@frozen
class FormRequest:
    TAG = ("mode", "form")
    session_id: str
    message: str
    requested_schema: object
