"""A create or a reopen that comes from inside a session."""

from dataclasses import replace

from craze.errors import Failure
from craze.session.authority import forbidden
from craze.store.callers import why_cannot_direct
from craze.store.index import rows_mentioning
from protocol.control.hub import Create, Reopen
from protocol.control.launch import LaunchSpec


def on_behalf_of(caller: str, call: Create | Reopen) -> Create | Reopen:
    """The new session is the caller's child, whichever parent it names. Raises `Refusal`."""
    if isinstance(call, Create):
        return replace(call, spec=replace(call.spec or LaunchSpec(), parent=caller))
    try:
        for row in rows_mentioning(call.id):
            is_named = call.id in (row.id, ":".join(row.key))
            if is_named and (why := why_cannot_direct(caller, row.craze_id)):
                raise forbidden(why)
    except Failure as failure:
        raise forbidden(str(failure)) from None
    return call
