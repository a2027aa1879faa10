"""Tools from MCP servers: those of `config.toml`, and of a trusted project's `.mcp.json`.

The official SDK speaks the protocol. It takes a second to import, so `server.py` and
`transports.py`, which use it, are imported only by a session that has a server.
"""
