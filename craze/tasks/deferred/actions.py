"""Carrying out one deferred record.

A scheduler can be killed at any point of an action, and the next one takes that action again. So
each action first finds out how far it got, and never sends a prompt or starts a task twice.
"""

from typing import assert_never

from craze.client.hub import reopen_session
from craze.client.hub_finder import local_hub_dialer
from craze.store.deferred import Deferred, LoadSession, UnknownAction


async def carry_out(record: Deferred) -> Deferred | None:
    """Do the record's action, and return the record to keep in its place, if any.

    Raises `ExpectedError` if it should be tried again.
    """
    match record.action:
        case LoadSession():
            await reopen_session(local_hub_dialer(start=False), record.session_id)
            return None
        case UnknownAction():
            return record
        case _:
            assert_never(record.action)
