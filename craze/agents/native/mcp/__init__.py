"""Tools from the MCP servers of `config.toml`, over their standard input and output."""
