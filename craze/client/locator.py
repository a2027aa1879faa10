"""Where sessions are: what a command needs of this machine, or of another, to reach one."""

from typing import Protocol

from craze.client.transport import Dialer
from craze.errors import Failure
from protocol.control.launch import LaunchSpec
from protocol.control.results import FoundResult, ResultQuery
from protocol.frozen import frozen


@frozen
class HostAddress:
    """A session that has a host. Its agent may still be starting."""

    session_id: str
    host_id: str
    dialer: Dialer


class NotRunning(Failure):
    """The session is saved, and no host serves it."""

    def __init__(self, session_id: str) -> None:
        super().__init__("the session has ended")
        self.session_id = session_id


class SessionLocator(Protocol):
    """Every method but `confirm_death` raises `Failure`, and can be cancelled."""

    @property
    def flags(self) -> str:
        """What a command line needs to mean this place: nothing, or a space and the flags."""

    async def find(self, wanted: str) -> HostAddress:
        """The running session with this id, whole or in part. Raises `NotRunning` if saved."""

    async def load(self, session_id: str) -> HostAddress:
        """Make sure that a saved session has a host. Cancelling this leaves the host running."""

    async def start(self, directory: str | None, spec: LaunchSpec, title: str) -> HostAddress:
        """A new session with no prompt yet. `directory` is as typed; a provider may be lacking."""

    async def stored_result(self, session_id: str, query: ResultQuery) -> FoundResult:
        """A result of a session that has no host."""

    async def confirm_death(self, lost: HostAddress) -> bool:
        """Whether a host that no longer answers is known to be dead. If so, clear up after it."""
