"""The parts of the Model Context Protocol's replies that craze reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PROTOCOL_VERSION = "2025-06-18"


@dataclass(frozen=True)
class Initialized:
    capabilities: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class ListedTool:
    name: str
    description: str = ""
    input_schema: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolPage:
    tools: tuple[ListedTool, ...] = ()
    next_cursor: str = ""


@dataclass(frozen=True)
class Resource:
    uri: str = ""
    text: str = ""


@dataclass(frozen=True)
class Content:
    type: str = ""
    text: str = ""
    data: str = ""
    uri: str = ""
    resource: Resource = Resource()


@dataclass(frozen=True)
class Called:
    content: tuple[Content, ...] = ()
    structured_content: object = None
    is_error: bool = False
