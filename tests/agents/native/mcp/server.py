"""An MCP server for the tests, built on the protocol's official package."""

import os

from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("shop")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="env.get")
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def picture() -> Image:
    return Image(data=b"GIF89a", format="gif")


@server.tool()
def fail() -> str:
    raise ValueError("out of stock")


if __name__ == "__main__":
    server.run()
