"""Driving a `PromptFollower` from a live session: its updates, and answers to its questions."""

import time
from collections.abc import Callable
from contextlib import suppress

from actors import Latest
from craze.client.follow.follower import (
    Ambiguity,
    Clarification,
    Ending,
    FollowerInput,
    PromptFollower,
    SessionActivity,
    TurnSnapshot,
    snapshot_of,
)
from craze.client.follow.handles import Handle
from craze.client.follow.results import FollowedSession
from craze.client.mirror import Reconnecting, Reseeded, SessionEnded, SessionLost, Update
from craze.client.session import RemoteSession, SessionOver
from protocol.control.asks import Ask
from protocol.control.errors import Refusal
from protocol.control.notifications import EventArrived, Synchronized
from protocol.control.queries import GetAsk, GetState, Sync
from protocol.control.results import GetResult, ResultQuery, TurnResult
from protocol.times import format_time


class LiveFollower:
    """A follower on one connection. Call one of the three `attach` methods first."""

    def __init__(self, session: RemoteSession, flags: str, check_flags: str = "") -> None:
        self.session = session
        self.found_failed = session.row.start_failed
        """Whether the session's start had failed before this connection was made."""
        self._flags, self._check_flags = flags, check_flags
        self._follower: PromptFollower | None = None
        self._held: list[FollowerInput] = []
        """Updates that came before the reply that names the prompt."""
        self._changes = Latest(0)

    @property
    def is_following(self) -> bool:
        return self._follower is not None

    @property
    def follower(self) -> PromptFollower:
        assert self._follower
        return self._follower

    @property
    def followed(self) -> FollowedSession:
        row, settings = self.session.row, self.session.mirror.model.settings
        model = settings.model or row.model
        return FollowedSession(
            session=row.session_id,
            flags=self._flags,
            provider=self.session.mirror.info.provider.name,
            model=model,
            workspace=row.workspace,
            incarnation=row.incarnation,
            check_flags=self._check_flags,
        )

    async def attach_to_latest(self) -> None:
        """Follow whichever turn is the latest."""
        self._follow(Handle(self.session.row.incarnation, 0), SessionActivity())
        await self.session.attach(self._observe)

    async def attach_from(self, handle: Handle) -> None:
        """Follow `handle`. A replay omits what came before it, so the state is read first."""
        ask, state = self.session.row.head_ask, await self.session.call(GetState())
        activity = SessionActivity(state.turn, handle.foreign if state.foreign_turn else None)
        activity.queue.update(row.id for row in state.queue)
        if ask:
            activity.asks[ask.id] = ask
        self._follow(handle, activity)
        await self.session.attach(self._observe, cursor=handle.cursor)

    async def attach_for_prompt(self) -> None:
        """Attach before a prompt is sent, and hold updates back until `follow_prompt`.

        A turn can end before the reply that names it is read.
        """
        await self.session.attach(self._observe)

    def follow_prompt(self, turn: str, row: str) -> None:
        """Follow the turn or the queued row that the reply to a prompt named."""
        snapshot, *since = self._held
        assert isinstance(snapshot, TurnSnapshot)
        self._held = since
        self._follow(Handle(snapshot.incarnation, snapshot.seq, turn, row), snapshot.activity)

    def _follow(self, handle: Handle, activity: SessionActivity) -> None:
        self._follower, held, self._held = PromptFollower(handle, activity), self._held, []
        for update in held:
            self._feed(update)

    async def until(self, holds: Callable[[PromptFollower], object]) -> None:
        """Wait until `holds` is true of the follower, or the prompt has ended."""
        follower = self.follower
        while not (follower.ending or holds(follower)):
            seen = self._changes.value
            if follower.ambiguity:
                with suppress(SessionOver, Refusal):  # The next update will say why.
                    self._feed(await self._clarify(follower.ambiguity))
            await self._changes.wait_past(seen)

    def current_ending(self) -> Ending:
        """How the prompt ended, or else how it stands now."""
        now = format_time(time.time())
        unfinished = Ending("needs_input" if self.follower.needs_input else "running", at=now)
        return self.follower.ending or unfinished

    async def result(self, query: ResultQuery) -> TurnResult | None:
        """The session's stored result, or None if it has none or cannot be asked."""
        with suppress(SessionOver, Refusal):
            if self.session.row.capabilities.results:
                return (await self.session.call(GetResult(query))).result
        return None

    async def _clarify(self, ambiguity: Ambiguity) -> Clarification:
        asks: list[Ask] = []
        for ask_id in ambiguity.asks:
            with suppress(Refusal):  # The host forgets old asks.
                asks.append((await self.session.call(GetAsk(ask_id))).ask.body.ask)
        state = await self.session.call(GetState())
        await self.session.call(Sync())
        return Clarification(ambiguity, state.last_turn, tuple(asks), state.last_checkpoint)

    def _observe(self, update: Update) -> None:
        match update:
            case Reseeded():
                self._feed(snapshot_of(self.session.mirror.model))
            case EventArrived() | Synchronized() | Reconnecting() | SessionEnded() | SessionLost():
                self._feed(update)

    def _feed(self, update: FollowerInput) -> None:
        if self._follower:
            self._follower.handle_update(update)
            self._changes.publish(self._changes.value + 1)
        else:
            self._held.append(update)
