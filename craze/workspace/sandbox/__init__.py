"""Confining an agent to its workspace and to a list of hosts.

`policy_builder` makes one `policy` for a session. `bubblewrap` enforces it on Linux and `seatbelt`
on macOS, and `proxy` enforces its network rules on both. Start with `confinement`, which puts these
together.
"""
