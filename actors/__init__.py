"""Typed actors and supervision on Trio.

An actor is an ordinary async function that owns some state and reads a `Mailbox`. Others hold its
`Ref`, and a `Supervisor` decides when it stops and what its crash costs.
"""

from actors.fan_out import fan_out
from actors.fence import Fence, FenceRaised, Ticket
from actors.latest import Latest
from actors.mailbox import Mailbox, Ref
from actors.reply import ActorGone, Reply
from actors.scopes import acquire, move_on_when, open_tasks
from actors.stopping import StopRequest, StopStep, stop_in_order
from actors.supervisor import Child, Restart, Started, Supervisor, open_supervisor

__all__ = [
    "ActorGone",
    "Child",
    "Fence",
    "FenceRaised",
    "Latest",
    "Mailbox",
    "Ref",
    "Reply",
    "Restart",
    "Started",
    "StopRequest",
    "StopStep",
    "Supervisor",
    "Ticket",
    "acquire",
    "fan_out",
    "move_on_when",
    "open_supervisor",
    "open_tasks",
    "stop_in_order",
]
