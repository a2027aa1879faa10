"""Which models there are, which credentials each needs, and how a session reaches one.

`table_loader` builds a `table` from `catalog.toml`, the accounts' lists and the user's `files`.
`service` gives a session that table, and a stream for each model.
"""
