"""The roster: the list of running sessions, as the hub, `craze ps` and the TUI all get it.

Start at `actor`, which follows this machine's hosts with one `watcher` each. `from_hubs` follows
the roster that a hub publishes, and `saved` lists the sessions that have no host.
"""
