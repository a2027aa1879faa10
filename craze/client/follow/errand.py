"""What one command's dealings with a session have in common, and how they can fail."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from craze.client.follow.handles import Handle
from craze.client.follow.patience import Patience
from craze.client.follow.results import Subject
from craze.client.follow.watch import Watch
from craze.client.place import Located, Place
from craze.client.session import open_session
from craze.errors import Failure
from protocol.control.results import Check


class Unfollowed(Failure):
    """A failure that leaves a turn or a prompt out there, which `handle` names."""

    def __init__(self, text: str, handle: Handle | None) -> None:
        self.handle = str(handle) if handle and handle.has_target else ""
        is_missing = self.handle and self.handle not in text
        super().__init__(f"{text} (handle {self.handle})" if is_missing else text)


@dataclass
class Errand:
    place: Place
    patience: Patience
    located: Located | None = None
    watch: Watch | None = None
    """That of the latest connection."""
    known: Subject = field(default_factory=Subject)
    """What is known of the session until it answers."""
    check: Check | None = None
    """What the session is to run before the turn counts as completed."""
    repeats_check: bool = False
    """A command line that goes on waiting must name the check again."""
    has_loaded: bool = False
    hindrance: str = ""
    """Why the latest try to send the prompt has to be repeated."""

    @property
    def subject(self) -> Subject:
        return self.watch.subject if self.watch else self.known

    def note_session(self, session_id: str) -> None:
        self.known = Subject(session_id, self.place.flags, self.known.provider, self.known.model)

    @asynccontextmanager
    async def connect(self, located: Located) -> AsyncIterator[Watch]:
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
            self.watch = Watch(session, self.place.flags, flags or "")
            yield self.watch

    async def host_has_died(self) -> bool:
        return self.located is not None and await self.place.confirm_death(self.located)
