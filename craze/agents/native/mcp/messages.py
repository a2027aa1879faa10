"""The parts of the Model Context Protocol's replies that craze reads."""

from collections.abc import Mapping
from dataclasses import field

from protocol.frozen import frozen

PROTOCOL_VERSION = "2025-06-18"


@frozen
class Initialized:
    capabilities: Mapping[str, object] = field(default_factory=dict)


@frozen
class ListedTool:
    name: str
    description: str = ""
    input_schema: Mapping[str, object] = field(default_factory=dict)


@frozen
class ToolPage:
    tools: tuple[ListedTool, ...] = ()
    next_cursor: str = ""


@frozen
class Resource:
    uri: str = ""
    text: str = ""


@frozen
class Content:
    type: str = ""
    text: str = ""
    data: str = ""
    uri: str = ""
    resource: Resource = Resource()


@frozen
class Called:
    content: tuple[Content, ...] = ()
    structured_content: object = None
    is_error: bool = False
