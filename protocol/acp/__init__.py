"""The Agent Client Protocol, version 1, as a client speaks it, and the dialects of two agents.

A connection goes through `handshake`, `sessions` and `prompts`. The agent sends `updates` and
`requests`.
"""
