"""What one command knows while it follows a session: its deadline, its connection, its state."""

import math
import shlex
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import trio

from actors import Latest, move_on_when
from craze.client.follow.handles import Handle
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import FollowedSession
from craze.client.locator import HostAddress, SessionLocator
from craze.client.session import open_session
from craze.errors import Failure
from craze.store.copies import note_check
from protocol.control.results import Check
from protocol.control.tools import RUNNING_STATUSES
from protocol.frozen import frozen
from protocol.transcript.model import SessionModel, running_check

GRACE_SECONDS = 2.0


class TimedOutOrInterrupted(Exception):
    """The command's time ran out, or a signal came."""

    def __init__(self, *, interrupted: bool) -> None:
        super().__init__("interrupted" if interrupted else "timed out")
        self.interrupted = interrupted


class DeadlineScope:
    """A block under `Deadline.enforce`."""

    def __init__(self) -> None:
        self.is_lifted = False

    async def lift(self) -> None:
        """Exempt the rest of the block from the deadline. If that has run out, end the block."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self.is_lifted = True


@frozen
class Deadline:
    """When a command stops waiting: at a time on Trio's clock, or at a signal."""

    signals: Latest[int]
    """How many signals the process has received."""
    at: float = math.inf
    tolerated: int = 0
    """How many signals have already been acted on."""

    @property
    def is_interrupted(self) -> bool:
        return self.signals.value > self.tolerated

    def grace(self, seconds: float = GRACE_SECONDS) -> "Deadline":
        """A short new deadline, for cleaning up after this one. A second signal ends it too."""
        return replace(self, at=trio.current_time() + seconds, tolerated=1)

    def at_least(self, seconds: float) -> "Deadline":
        """A deadline at least `seconds` away, for fetching a result that is ready.

        Signals that have come already do not count against it.
        """
        soonest = trio.current_time() + seconds
        at = soonest if self.is_interrupted else max(self.at, soonest)
        return replace(self, at=at, tolerated=self.signals.value)

    async def run_out(self) -> TimedOutOrInterrupted:
        """Wait for the time or a signal, and return the error that says which came."""
        with trio.move_on_at(self.at):
            await self.signals.wait_for(lambda _: self.is_interrupted)
        return TimedOutOrInterrupted(interrupted=self.is_interrupted)

    @asynccontextmanager
    async def enforce(self) -> AsyncIterator[DeadlineScope]:
        """Cancel the block when the deadline runs out, and raise `TimedOutOrInterrupted`."""
        scope = DeadlineScope()

        async def run_out_unless_lifted() -> None:
            await self.run_out()
            if scope.is_lifted:
                await trio.sleep_forever()

        async with move_on_when(run_out_unless_lifted) as block:
            yield scope
        if block.cancelled_caught:
            raise TimedOutOrInterrupted(interrupted=self.is_interrupted)


class FollowFailed(Failure):
    """A failure after which the prompt may still run. `handle` names it, for a later wait."""

    def __init__(self, text: str, handle: Handle | None) -> None:
        self.handle = str(handle) if handle and handle.has_target else ""
        is_missing = self.handle and self.handle not in text
        super().__init__(f"{text} (handle {self.handle})" if is_missing else text)


@dataclass
class FollowContext:
    """The state of one command, such as `send` or `wait`, across all its connections."""

    locator: SessionLocator
    deadline: Deadline
    address: HostAddress | None = None
    live: LiveFollower | None = None
    """The follower on the latest connection."""
    known: FollowedSession = field(default_factory=FollowedSession)
    """What is known of the session until it answers."""
    check: Check | None = None
    """The check that the session must pass before the turn counts as completed."""
    repeats_check: bool = False
    """Whether a suggested `craze wait` must name the check again."""
    reports_stopped: bool = False
    """Whether a wait gives the last result of a session that was stopped, as a landed one is."""
    has_loaded: bool = False
    """Whether this command has already given the session a new host."""
    waits_for: str = ""
    """Words for the progress line, while the hub and not a turn is waited for."""
    on_hold: Callable[[str], object] | None = None
    """Hears each new reason why the session has not started."""
    retry_reason: str = ""
    """Why the latest try to send the prompt has to be repeated."""

    @property
    def is_remote(self) -> bool:
        """Whether the command names another machine."""
        return bool(self.locator.flags)

    @property
    def followed(self) -> FollowedSession:
        """The best that is known of the session now."""
        return self.live.followed if self.live else self.known

    def note_session(self, session_id: str) -> None:
        self.known = FollowedSession(
            session_id, self.locator.flags, self.known.provider, self.known.model
        )

    @asynccontextmanager
    async def connect(self, address: HostAddress, kind: str = "cli") -> AsyncIterator[LiveFollower]:
        """Connect to a host for the length of the block. The caller attaches."""
        self.address, self.live = address, None
        self.note_session(address.session_id)
        async with open_session(address.dialer, kind) as session:
            if self.check:
                note_check(session.row.session_id, self.check.command)
            if self.check and not session.row.capabilities.results:
                raise Failure(
                    f"the host of session {self.known.short} is of an earlier release and cannot "
                    "run a check; stop the session, and try again"
                )
            flags = ""
            if (check := self.check) and self.repeats_check:
                flags = f" --check {shlex.quote(check.command)} --check-rounds {check.rounds}"
            self.live = LiveFollower(session, self.locator.flags, flags)
            yield self.live

    async def host_has_died(self) -> bool:
        return self.address is not None and await self.locator.confirm_death(self.address)


_RECENT_ENTRIES = 50


def activity_of(context: FollowContext) -> str:
    """A few words on what the command is waiting for, for its progress line."""
    if context.waits_for:
        return context.waits_for
    live = context.live
    if live is None or not live.is_following or not live.session.mirror.ready:
        return "Starting"
    follower, model = live.follower, live.session.mirror.model
    if context.deadline.is_interrupted:
        return "Cancelling"
    if not follower.caught_up:
        return "Connecting"
    doing = _current_step(model)
    return f"Queued behind: {doing}" if follower.phase == "queued" else doing


def _current_step(model: SessionModel) -> str:
    if model.main.compacting:
        return "Compacting"
    if command := running_check(model):
        return f"Checking: {command}"
    for entry in reversed(model.main.entries[-_RECENT_ENTRIES:]):
        if entry.kind == "user" and not entry.interject:
            break
        if entry.tool and entry.tool.status in RUNNING_STATUSES:
            return entry.tool.title or entry.tool.name or entry.tool.tool_name
    return "Responding" if model.main.open_kind == "assistant" else "Thinking"
