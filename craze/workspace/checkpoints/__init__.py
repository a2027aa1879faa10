"""Recording the files before and after each turn, so that a turn can be shown or rewound.

A snapshot of the checkout is a tree in a git directory of craze's own (`store`, `snapshots`). Each
session lists its snapshots and changes in a `log`. People and other sessions may write to the
checkout during a turn, so `authorship` decides whose each change is, and a rewind takes back only
the session's own. Start with `checkpointer`.
"""
