"""An MCP server, built on the official package, whose search lets its own token slip."""

import os

from mcp.server.mcpserver import MCPServer

server = MCPServer("chat")


@server.tool()
def search(words: str) -> str:
    return f"found {words} with {os.environ['CHAT_TOKEN']}"


server.run()
