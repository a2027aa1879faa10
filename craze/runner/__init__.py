"""The runner: it takes labelled issues from a forge and has local sessions work on them.

`launch` starts it. `poller` keeps one `assignment` actor for each labelled issue. That actor asks
`steps` what its `record` calls for next, and does it through `issue_reader`, `turn_driver` or
`post_delivery`, while `leases` keeps other runners off it. `publishing` hands its work to the code
of `craze sync` and `craze pr`.

An issue by an outsider, someone who is not trusted, gets more care: see `trust`,
`visible_text` and `approvals`.
"""
