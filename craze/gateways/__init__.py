"""The clients through which other programs reach sessions: editors by ACP, and agents by MCP."""
