"""Giving a session a prompt, following it to its end, and reporting the result.

The commands' entry points are in `send` and `wait_cancel_stop`. Both call `wait_for_result`, which
waits on a `live_follower`. That feeds the session's updates to the pure state machine in
`follower`. `results` and `text` hold the report, as JSON and as plain text.
"""
