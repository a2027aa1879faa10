"""What the hub gives each of its connections."""

from actors import Latest, Ref, StopRequest
from craze.client.roster.actor import RosterHandle
from craze.hub.creates import CreatesMail
from craze.hub.hosts import Hosts
from protocol.frozen import frozen


@frozen(kw_only=True)
class HubContext:
    hub_id: str
    hosts: Hosts
    board: RosterHandle
    creates: Ref[CreatesMail]
    clients: Latest[int]
    stop: StopRequest
    """Once it is made, each connection answers the request in hand and closes."""
