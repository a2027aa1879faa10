"""All that a client needs to find, start and talk to sessions, below the CLI and the TUI.

Start at `session`, which holds one session over a `connection` and keeps a `mirror` of it. `find`
and `locator` turn an id into a host, `spawn` and `reopen` start one, and `hub` calls a hub.
`roster/` lists sessions, `follow/` waits for a prompt's result, and `machines/` reaches other
machines.
"""
