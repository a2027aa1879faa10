"""The hub: one process for each craze directory, which lists, creates and reaches its hosts.

It holds nothing that its death would lose, so any client may start one, and it exits when idle.
Start at `actor`, which has the tree of actors and the stop. A request goes from `connection` to
`requests`, and from there to `create`, `reopen` or the roster in `craze.client.roster`.
"""
