"""A follower on a live session: it is fed the mirror's updates, and its doubts are answered."""

import time
from collections.abc import Callable
from contextlib import suppress

from actors import Latest
from craze.client.follow.follower import Ambiguity, Ending, News, PromptFollower, Recap
from craze.client.follow.handles import Handle
from craze.client.follow.results import FollowedSession
from craze.client.follow.session_activity import SessionActivity
from craze.client.follow.turn_snapshot import TurnSnapshot, glimpse_of
from craze.client.mirror import Reconnecting, Reseeded, SessionEnded, SessionLost, Update
from craze.client.session import RemoteSession, SessionOver
from protocol.control.asks import Ask
from protocol.control.errors import Refusal
from protocol.control.notifications import EventArrived, Synchronized
from protocol.control.queries import GetAsk, GetState, Sync
from protocol.control.results import GetResult, ResultQuery, TurnResult
from protocol.times import format_time


class LiveFollower:
    """One of the three `attach` methods begins it."""

    def __init__(self, session: RemoteSession, flags: str, check_flags: str = "") -> None:
        self.session = session
        self.found_failed = session.row.start_failed
        """Whether the session's start had failed before this connection was made."""
        self._flags, self._check_flags = flags, check_flags
        self._follower: PromptFollower | None = None
        self._held: list[News] = []
        """What came before the target was known: no more than arrives ahead of one reply."""
        self._changes = Latest(0)

    @property
    def is_following(self) -> bool:
        return self._follower is not None

    @property
    def follower(self) -> PromptFollower:
        assert self._follower
        return self._follower

    @property
    def subject(self) -> FollowedSession:
        row, settings = self.session.row, self.session.mirror.model.settings
        model = settings.model or row.model
        return FollowedSession(
            session=row.session_id,
            flags=self._flags,
            provider=row.provider.name,
            model=model,
            workspace=row.workspace,
            incarnation=row.incarnation,
            check_flags=self._check_flags,
        )

    async def attach_to_latest(self) -> None:
        self._follow(Handle(self.session.row.incarnation, 0), SessionActivity())
        await self.session.attach(self._observe)

    async def attach_from(self, handle: Handle) -> None:
        """A replay lacks what came before the handle, so the session says how it stands."""
        ask, state = self.session.row.head_ask, await self.session.call(GetState())
        scene = SessionActivity(state.turn, handle.foreign if state.foreign_turn else None)
        scene.queue.update(row.id for row in state.queue)
        if ask:
            scene.asks[ask.id] = ask
        self._follow(handle, scene)
        await self.session.attach(self._observe, cursor=handle.cursor)

    async def attach_for_prompt(self) -> None:
        """A turn can end before the reply that names it is read, so updates are held back."""
        await self.session.attach(self._observe)

    def follow_prompt(self, turn: str, row: str) -> None:
        glimpse, *since = self._held
        assert isinstance(glimpse, TurnSnapshot)
        self._held = since
        self._follow(Handle(glimpse.incarnation, glimpse.seq, turn, row), glimpse.scene)

    def _follow(self, handle: Handle, scene: SessionActivity) -> None:
        self._follower, held, self._held = PromptFollower(handle, scene), self._held, []
        for news in held:
            self._take(news)

    async def until(self, holds: Callable[[PromptFollower], object]) -> None:
        """Wait for `holds`, or for the end."""
        follower = self.follower
        while not (follower.ending or holds(follower)):
            seen = self._changes.value
            if follower.doubt:
                with suppress(SessionOver, Refusal):  # The stream is about to say why.
                    self._take(await self._recap(follower.doubt))
            await self._changes.wait_past(seen)

    def standing(self) -> Ending:
        """How the prompt ended, or else how it stands now."""
        now = format_time(time.time())
        unfinished = Ending("needs_input" if self.follower.needs_input else "running", at=now)
        return self.follower.ending or unfinished

    async def result(self, query: ResultQuery) -> TurnResult | None:
        """As the session has it, if it has one and can still be asked."""
        with suppress(SessionOver, Refusal):
            if self.session.row.capabilities.results:
                return (await self.session.call(GetResult(query))).result
        return None

    async def _recap(self, doubt: Ambiguity) -> Recap:
        asks: list[Ask] = []
        for ask_id in doubt.asks:
            with suppress(Refusal):  # The host keeps only so many.
                asks.append((await self.session.call(GetAsk(ask_id))).ask.body.ask)
        state = await self.session.call(GetState())
        await self.session.call(Sync())
        return Recap(doubt, state.last_turn, tuple(asks), state.last_checkpoint)

    def _observe(self, update: Update) -> None:
        match update:
            case Reseeded():
                self._take(glimpse_of(self.session.mirror.model))
            case EventArrived() | Synchronized() | Reconnecting() | SessionEnded() | SessionLost():
                self._take(update)

    def _take(self, news: News) -> None:
        if self._follower:
            self._follower.take(news)
            self._changes.publish(self._changes.value + 1)
        else:
            self._held.append(news)
