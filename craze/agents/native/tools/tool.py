"""What every tool is: typed arguments, a description, a class of access and a way to run."""

import dataclasses
import typing
from abc import ABC, abstractmethod
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar

from craze.agents.native.prompts import wording
from craze.llm.api.messages import Image, ToolSpec
from protocol.codec import wire_name
from protocol.frozen import frozen

if TYPE_CHECKING:
    from craze.agents.native.tools.call import Call

A = TypeVar("A")
Access: TypeAlias = Literal["read", "edit", "inspect", "execute"]
"""`inspect` is a command that only reads the workspace."""
"""`read` changes nothing outside the session itself."""

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


class ToolError(Exception):
    """The call failed. The text goes back to the model, and the turn goes on."""


class Dismissed(Exception):
    """The call's card was cancelled, and the turn goes with it."""


@frozen
class Outcome:
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    is_cut: bool = False
    """The tool has already kept `text` within the output limits."""
    stop_reason: str = ""
    """If set, the turn ends with it, and the step's later calls do not run."""


class Tool(ABC, Generic[A]):
    name: str
    arguments: type[A]
    kind: str
    """As ACP names them, which is what clients draw by."""
    parallel: bool = True

    @abstractmethod
    def title(self, args: A) -> str:
        """One line that says what the call does."""

    @abstractmethod
    async def run(self, args: A, call: "Call") -> Outcome:
        """Carry the call out, or raise `ToolError`."""

    def described(self) -> str:
        """The description, then a `---` line, then one `name: meaning` line for each parameter."""
        return wording(f"tools/{self.name}")

    def spec(self) -> ToolSpec:
        description, _, parameters = self.described().partition("\n---\n")
        meanings = dict(line.split(": ", 1) for line in parameters.splitlines())
        return ToolSpec(self.name, description.strip(), _schema(self.arguments, meanings))


def _schema(kind: Any, meanings: dict[str, str]) -> dict[str, object]:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (UnionType, typing.Union):
        return _schema(next(member for member in members if member is not NoneType), meanings)
    if origin is Literal:
        return {"type": "string", "enum": list(members)}
    if origin is tuple:
        return {"type": "array", "items": _schema(members[0], meanings)}
    if kind in _JSON_TYPES:
        return {"type": _JSON_TYPES[kind]}
    fields = {wire_name(kind, field): field for field in dataclasses.fields(kind)}
    return {
        "type": "object",
        "properties": {
            name: _schema(field.type, meanings) | {"description": meanings[name]}
            for name, field in fields.items()
        },
        "required": [name for name, f in fields.items() if f.default is dataclasses.MISSING],
    }
