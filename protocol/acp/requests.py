"""What an agent asks of its client: permission, or the answers to a form."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from protocol.acp.calls import dig, dig_text
from protocol.acp.updates import ToolUpdate
from protocol.codec import member
from protocol.control.asks import PermissionOption
from protocol.frozen import frozen

WITHDRAW = "$/cancel_request"


@frozen
class RequestPermission:
    METHOD = "session/request_permission"
    tool_call: ToolUpdate
    options: tuple[PermissionOption, ...]
    session_id: str = ""


@frozen
class Decision:
    outcome: str
    """`selected` or `cancelled`."""
    option_id: str | None = None


@frozen
class Outcome:
    """The reply to a permission request, and to Cursor's requests."""

    outcome: Any
    """A `Decision`, or a dialect's own dataclass."""


@frozen
class FormChoice:
    value: str
    title: str
    description: str = ""


@frozen
class FormField:
    type: str = ""
    title: str = ""
    description: str = ""
    enum: object = None
    one_of: object = None
    items: object = None
    meta: object = member(None, name="_meta")

    @property
    def choices(self) -> list[FormChoice]:
        """The values to choose from. A field of free text, or a number, has none."""
        lists = (self.one_of, self.enum, *(dig(self.items, k) for k in ("anyOf", "oneOf", "enum")))
        listed = next((each for each in lists if isinstance(each, list)), [])
        return [
            FormChoice(value, dig_text(each, "title") or value, dig_text(each, "description"))
            for each in listed
            if (value := dig_text(each) or dig_text(each, "const"))
        ]


@frozen
class Form:
    properties: Mapping[str, FormField] = field(default_factory=dict)
    required: tuple[str, ...] = ()


@frozen
class Elicitation:
    METHOD = "elicitation/create"
    message: str
    mode: str = "form"
    requested_schema: Form = field(default_factory=Form)
    session_id: str = ""


@frozen
class FormReply:
    action: str
    """`accept`, `decline` or `cancel`."""
    content: Mapping[str, object] | None = None
