"""The messages between a page and its connection, as JSON. `static/link.js` has the page's side.

The page holds all that it takes to resume: its address, its screens' memory, and a digest of each
part that it has. It sends those in a `Show` at every connection, and gets only what differs.
"""

from collections.abc import Mapping
from dataclasses import field
from typing import TypeAlias

from protocol.frozen import frozen

Memory: TypeAlias = Mapping[str, Mapping[str, str]]
"""What each pane's screen wants remembered, by the pane's name."""


@frozen
class Show:
    """The page has connected, moved to another address, or been hidden or shown."""

    TAG = ("type", "show")
    visit: int
    """Counts the page's `Show` messages, so that it can ignore a patch for an earlier one."""
    url: str
    visible: bool = True
    have: Mapping[str, str] = field(default_factory=dict)
    memory: Memory = field(default_factory=dict)


@frozen
class Act:
    """An action. Until it is answered, the page sends it again at each new connection."""

    TAG = ("type", "act")
    id: str
    pane: str
    url: str
    name: str
    fields: tuple[tuple[str, ...], ...] = ()
    server: str = ""
    """The server that it was first sent to. Another one only looks for its effect."""
    late: bool = False
    """It is so old that the user may no longer want it."""


@frozen
class Ping:
    TAG = ("type", "ping")


PageMessage: TypeAlias = Show | Act | Ping


@frozen
class Pong:
    """The first message of a connection, and the answer to each `Ping`."""

    TAG = ("type", "pong")
    server: str


@frozen
class PagePatch:
    TAG = ("type", "patch")
    visit: int
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The digest and the HTML of each part that is new or has changed."""
    gone: tuple[str, ...] = ()
    memory: Memory = field(default_factory=dict)
    title: str = ""


@frozen
class Acted:
    TAG = ("type", "acted")
    id: str
    error: str = ""
    toast: str = ""
    go: str = ""
