"""`NativeTool`: a tool's typed arguments, its description for the model, and how it runs."""

import dataclasses
import typing
from abc import ABC, abstractmethod
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar

from craze.agents.native.prompts import prompt_text
from craze.agents.native.tools.call import RunningCall
from craze.agents.native.tools.outcome import ToolOutcome
from craze.llm.api.messages import ToolSpec
from protocol.codec import wire_name

A = TypeVar("A")
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


class NativeTool(ABC, Generic[A]):
    name: str
    arguments: type[A]
    kind: str
    """One of ACP's tool kinds, by which clients choose how to draw the call."""
    parallel: bool = True
    """Whether a call may run at the same time as its neighbours in the step."""

    @abstractmethod
    def title(self, args: A) -> str:
        """One line that says what the call does."""

    @abstractmethod
    async def run(self, args: A, call: RunningCall) -> ToolOutcome:
        """Carry the call out, or raise `ToolError`."""

    def description_text(self) -> str:
        """The description, then a `---` line, then one `name: meaning` line for each parameter."""
        return prompt_text(f"tools/{self.name}")

    def spec(self) -> ToolSpec:
        description, _, parameters = self.description_text().partition("\n---\n")
        meanings = dict(line.split(": ", 1) for line in parameters.splitlines())
        return ToolSpec(self.name, description.strip(), _schema(self.arguments, meanings))


def _schema(kind: Any, meanings: dict[str, str]) -> dict[str, object]:
    """Build the JSON schema of an argument type, with a description for each field."""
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
