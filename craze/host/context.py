"""What the rest of a host offers to each of its connections."""

from collections.abc import Callable
from dataclasses import field, replace

import trio

from actors import Fence, Latest, Ref
from craze.host.attached_clients import AttachedClients
from craze.host.command_dispatcher import DispatcherMessage
from craze.host.diff_and_check import DiffAndCheck
from craze.session.actor import SessionHandle
from craze.session.messages import ReadRow
from craze.system.redaction import NO_KEYS, Redactor
from protocol.control.queries import Listing
from protocol.control.session_info import SessionInfo
from protocol.frozen import frozen


@frozen(kw_only=True)
class HostContext:
    info: SessionInfo
    """As it was before the start: good for the ids and the host's own capabilities."""
    session: SessionHandle
    registrar: Ref[DispatcherMessage]
    audience: AttachedClients
    attaches: Fence
    files: DiffAndCheck
    request_stop: Callable[[str], None]
    session_closed: trio.Event
    redactor: Redactor = NO_KEYS
    doorbell: Latest[bool] = field(default_factory=lambda: Latest(False))
    """Publish True once a message that owes a wake is in the store."""

    async def listing(self) -> Listing:
        row, head = await self.session.ref.ask(ReadRow)
        attached = self.audience.size.value if self.info.capabilities.presence else 0
        return Listing(self.info.host_id, head, (replace(row, attached=attached),))
