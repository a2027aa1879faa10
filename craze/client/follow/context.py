"""What one command's dealings with a session have in common, and how they can fail."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from craze.client.follow.deadline import Deadline
from craze.client.follow.handles import Handle
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import FollowedSession
from craze.client.locator import HostAddress, SessionLocator
from craze.client.session import open_session
from craze.errors import Failure
from protocol.control.results import Check


class FollowFailed(Failure):
    """A failure that leaves a turn or a prompt out there, which `handle` names."""

    def __init__(self, text: str, handle: Handle | None) -> None:
        self.handle = str(handle) if handle and handle.has_target else ""
        is_missing = self.handle and self.handle not in text
        super().__init__(f"{text} (handle {self.handle})" if is_missing else text)


@dataclass
class FollowContext:
    place: SessionLocator
    patience: Deadline
    located: HostAddress | None = None
    watch: LiveFollower | None = None
    """That of the latest connection."""
    known: FollowedSession = field(default_factory=FollowedSession)
    """What is known of the session until it answers."""
    check: Check | None = None
    """What the session is to run before the turn counts as completed."""
    repeats_check: bool = False
    """A command line that goes on waiting must name the check again."""
    has_loaded: bool = False
    hindrance: str = ""
    """Why the latest try to send the prompt has to be repeated."""

    @property
    def subject(self) -> FollowedSession:
        return self.watch.subject if self.watch else self.known

    def note_session(self, session_id: str) -> None:
        self.known = FollowedSession(
            session_id, self.place.flags, self.known.provider, self.known.model
        )

    @asynccontextmanager
    async def connect(self, located: HostAddress) -> AsyncIterator[LiveFollower]:
        self.located, self.watch = located, None
        self.note_session(located.session_id)
        async with open_session(located.dialer, "cli") as session:
            if self.check and not session.row.capabilities.results:
                raise Failure(
                    f"the host of session {self.known.short} is of an earlier release and cannot "
                    "run a check; stop the session, and try again"
                )
            check = self.check if self.repeats_check else None
            flags = check and f" --check {shlex.quote(check.command)} --check-rounds {check.rounds}"
            self.watch = LiveFollower(session, self.place.flags, flags or "")
            yield self.watch

    async def host_has_died(self) -> bool:
        return self.located is not None and await self.place.confirm_death(self.located)
