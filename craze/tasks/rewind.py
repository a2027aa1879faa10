"""Rewinding a session's files, whether it is running or has ended."""

from craze.client.find import NoSession, find_running
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.store.callers import own_session_id
from craze.store.claims import claim_session
from craze.system.ids import host_id
from protocol.control.workspace import Rewind, Rewound


async def rewind_files(session_id: str, call: Rewind) -> Rewound:
    """Carry out `call`, in the session's host if it has one. Raises `Failure` or `Refusal`."""
    try:
        host = find_running(session_id)
    except NoSession:
        return await _rewind_saved(session_id, call)
    async with open_session(socket_dialer(host.socket), "cli") as client:
        return await client.call(call)


async def _rewind_saved(session_id: str, call: Rewind) -> Rewound:
    """No agent has to start for this. The claim keeps one from starting meanwhile."""
    from craze.session.authority import authorize
    from craze.workspace.checkpoints.checkpointer import GitCheckpointer

    authorize(call, own_session_id(), session_id)
    with claim_session(session_id, host_id()):
        return await GitCheckpointer.saved(session_id).rewind(call)
