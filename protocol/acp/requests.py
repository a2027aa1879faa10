"""What an agent asks of its client: permission, or the answers to a form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from protocol.acp.calls import dig, dig_text
from protocol.acp.updates import ToolUpdate
from protocol.control.asks import PermissionOption

WITHDRAW = "$/cancel_request"


@dataclass(frozen=True)
class RequestPermission:
    METHOD = "session/request_permission"
    tool_call: ToolUpdate
    options: tuple[PermissionOption, ...]
    session_id: str = ""


@dataclass(frozen=True)
class Decision:
    outcome: str
    """`selected` or `cancelled`."""
    option_id: str | None = None


@dataclass(frozen=True)
class Outcome:
    """The reply to a permission request, and to Cursor's requests."""

    outcome: Any
    """A `Decision`, or a dialect's own dataclass."""


@dataclass(frozen=True)
class FormChoice:
    value: str
    title: str
    description: str = ""


@dataclass(frozen=True)
class FormField:
    type: str = ""
    title: str = ""
    description: str = ""
    enum: object = None
    one_of: object = None
    items: object = None

    @property
    def choices(self) -> list[FormChoice]:
        """None for a field of free text or a number."""
        lists = (self.one_of, self.enum, *(dig(self.items, k) for k in ("anyOf", "oneOf", "enum")))
        listed = next((each for each in lists if isinstance(each, list)), [])
        return [
            FormChoice(value, dig_text(each, "title") or value, dig_text(each, "description"))
            for each in listed
            if (value := dig_text(each) or dig_text(each, "const"))
        ]


@dataclass(frozen=True)
class Form:
    properties: Mapping[str, FormField] = field(default_factory=dict)
    required: tuple[str, ...] = ()


@dataclass(frozen=True)
class Elicitation:
    METHOD = "elicitation/create"
    message: str
    mode: str = "form"
    requested_schema: Form = field(default_factory=Form)
    session_id: str = ""


@dataclass(frozen=True)
class FormReply:
    action: str
    """`accept`, `decline` or `cancel`."""
    content: Mapping[str, object] | None = None
