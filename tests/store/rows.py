"""Index rows for tests, with only what matters spelled out."""

from craze.store.index_rules import IndexRow
from protocol.times import format_time


def row(session_id, at=0, **fields):
    defaults = {"provider": "grok", "cwd": "/w", "updated_at": format_time(at)}
    return IndexRow(session_id=session_id, **defaults | fields)
