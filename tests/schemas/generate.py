"""JSON Schemas from dataclasses, by the rules that `protocol.codec` writes them with."""

import dataclasses
import inspect
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from protocol.codec import wire_name
from protocol.control.calls import Call
from protocol.control.errors import ErrorData
from protocol.control.hello import Hello
from protocol.control.hub import HUB_METHODS, HubNotification, RosterRow
from protocol.control.notifications import HostNotification
from protocol.control.requests import HOST_METHODS
from protocol.control.session_info import SessionRow
from tests.schemas.commands import OUTPUTS, Shape

FOLDER = Path(__file__).parents[2] / "docs" / "schemas"
DIALECT = "https://json-schema.org/draft/2020-12/schema"
SCALARS = {str: "string", int: "integer", bool: "boolean", float: "number", NoneType: "null"}
PASSED_THROUGH = {(RosterRow, "row"): SessionRow}


class Types:
    """Collects the definition of each class that it meets."""

    def __init__(self):
        self.definitions, self._classes, self._files = {}, {}, {}
        self.file = "types.json"
        """The document that holds the classes that are met from now on."""

    def schema(self, kind):
        origin, parts = get_origin(kind), get_args(kind)
        if kind is object:
            return {}
        if isinstance(kind, Shape):
            return self._shape(kind)
        if isinstance(kind, list):
            return {"type": "array", "items": self.schema(kind[0])}
        if isinstance(kind, tuple):
            return self._one_of(kind)
        if kind in SCALARS:
            return {"type": SCALARS[kind]}
        if origin is Annotated:  # `Open`
            return self.schema(str)
        if origin is Literal:
            return {"enum": list(parts)}
        if origin in (tuple, list, Sequence):
            return {"type": "array", "items": self.schema(parts[0])}
        if origin in (Mapping, dict):
            return {"type": "object", "additionalProperties": self.schema(parts[1])}
        if origin in (Union, UnionType):
            return self._one_of(parts)
        return self._reference(kind)

    def _one_of(self, parts):
        choices = [self.schema(part) for part in parts]
        if all(hasattr(part, "TAG") for part in parts):
            tags = [part.TAG for part in parts]
            known = {"not": {"enum": [value for _, value in tags if value]}}
            for part, choice in zip(parts, choices, strict=True):
                if not part.TAG[1]:
                    choice["properties"] = {part.TAG[0]: known}
        return choices[0] if len(choices) == 1 else {"anyOf": choices}

    def _reference(self, kind):
        name = kind.__name__
        if self._classes.setdefault(name, kind) is not kind:
            raise ValueError(f"two wire types are called {name}")
        if name not in self.definitions:
            self.definitions[name], self._files[name] = None, self.file
            self.definitions[name] = self._object(kind)
        return {"$ref": f"{self._files[name]}#/$defs/{name}"}

    def held_by(self, file):
        return {
            name: self.definitions[name]
            for name in sorted(self._files)
            if self._files[name] == file
        }

    def _shape(self, shape):
        properties, required = {}, []
        for kind in (*shape.maybe, *shape.classes):
            part = self._object(kind)
            properties |= part["properties"]
            required += part["required"] if kind in shape.classes else []
        properties |= {name: self.schema(kind) for name, kind in shape.members.items()}
        required += [name for name in shape.members if name not in shape.optional]
        return {"type": "object", "properties": properties, "required": [*dict.fromkeys(required)]}

    def _object(self, kind):
        properties, required = {}, []
        if tag := getattr(kind, "TAG", None):
            properties[tag[0]] = {"const": tag[1]} if tag[1] else {"type": "string"}
            required.append(tag[0])
        for field in dataclasses.fields(kind):
            if "leftovers" not in field.metadata:
                properties[wire_name(kind, field)] = self._member(kind, field)
                if field.default is dataclasses.MISSING or field.metadata.get("always"):
                    required.append(wire_name(kind, field))
        schema = {"type": "object", "properties": properties, "required": required}
        if issubclass(kind, Call) and kind is not Hello:
            schema["additionalProperties"] = False
        said = inspect.cleandoc(kind.__doc__)
        return (
            schema if said.partition("(")[0] == kind.__name__ else {"description": said, **schema}
        )

    def _member(self, owner, field):
        kind = PASSED_THROUGH.get((owner, field.name), field.type)
        is_left_out = field.default is None and not field.metadata.get("always")
        if is_left_out and get_origin(kind) in (Union, UnionType):  # Absent, not null.
            return self._one_of([part for part in get_args(kind) if part is not NoneType])
        return self.schema(kind)


def _line(**members):
    properties = {"jsonrpc": {"const": "2.0"}, **members}
    required = [name for name in properties if name != "params"]
    return {"type": "object", "properties": properties, "required": required}


def _endpoint(title, types, calls, notifications):
    request_id, definitions = {"type": ["string", "number"]}, {}
    for method, call in sorted(calls.items()):
        asked = _line(id=request_id, method={"const": method}, params=types.schema(call))
        definitions[f"{method}:request"] = asked
        definitions[f"{method}:reply"] = _line(
            id=request_id, result=types.schema(call.result_type())
        )
    for kind in get_args(notifications):
        told = _line(method={"const": kind.METHOD}, params=types.schema(kind))
        definitions[f"{kind.METHOD}:notification"] = told
    error = {
        "code": types.schema(int),
        "message": types.schema(str),
        "data": types.schema(ErrorData),
    }
    definitions["error"] = _line(
        id={"type": ["string", "number", "null"]},
        error={"type": "object", "properties": error, "required": list(error)},
    )
    lines = [{"$ref": f"#/$defs/{name}"} for name in definitions]
    return {"$schema": DIALECT, "title": title, "anyOf": lines, "$defs": definitions}


def documents():
    types = Types()
    host = _endpoint("A line to or from a craze host", types, HOST_METHODS, HostNotification)
    hub = _endpoint("A line to or from the craze hub", types, HUB_METHODS, HubNotification)
    shared = {
        "$schema": DIALECT,
        "title": "The types of craze's control protocol",
        "$defs": types.held_by("types.json"),
    }
    types.file = "commands.json"
    outputs = {name.replace(" ", "."): types.schema(kind) for name, kind in OUTPUTS.items()}
    commands = {
        "$schema": DIALECT,
        "title": "A line that a craze command prints with --json",
        "$defs": {**dict(sorted(outputs.items())), **types.held_by("commands.json")},
    }
    return {"host.json": host, "hub.json": hub, "types.json": shared, "commands.json": commands}


def text_of(value, indent=""):
    """JSON that breaks a value over lines only if it does not fit on one."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if len(indent) + len(flat) <= 80 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        parts, brackets = [text_of(item, inner) for item in value], "[]"
    else:
        parts = [f"{json.dumps(key)}: {text_of(item, inner)}" for key, item in value.items()]
        brackets = "{}"
    body = ",\n".join(inner + part for part in parts)
    return f"{brackets[0]}\n{body}\n{indent}{brackets[1]}" + ("" if indent else "\n")
