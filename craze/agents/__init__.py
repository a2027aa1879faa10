"""The `Agent` interface that a session drives, and all that implements it.

Start with `interface.py`. `provider_table.py` lists the known agents, and `factory.py` turns a row
into one of three implementations: `acp/`, `adapters/` or `native/`. `permission_levels.py`,
`sandbox.py` and `trust/` decide how far an agent may go.
"""
