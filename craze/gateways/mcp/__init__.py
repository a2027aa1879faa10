"""`craze mcp`: an MCP server whose tools let any agent delegate to craze's sessions.

Each tool runs one `craze` command as a child process. craze tells whose command it is from the
parent processes, so a tool has its caller's rights and the command's own rules, and no others.
"""
