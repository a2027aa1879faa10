"""An MCP server for the tests, built on the protocol's official package."""

import base64
import os
import socket
import sys

from mcp.server.mcpserver import Image, MCPServer

GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAAAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==")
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
    return Image(data=GIF, format="gif")


@server.tool()
def fail() -> str:
    raise ValueError("out of stock")


if __name__ == "__main__":
    if sys.argv[1:]:  # A transport over HTTP, and the descriptor of a socket that listens.
        import uvicorn

        app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
        listener = socket.socket(fileno=int(sys.argv[2]))
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
    else:
        server.run()
