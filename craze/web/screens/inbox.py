"""The inbox: the open asks of all sessions. It attaches to none, so none counts as watched."""

import math
from collections.abc import Iterable, Set

import trio

from actors import open_tasks
from craze.client.roster.row_status import moment
from craze.errors import Failure
from craze.fleet.asks.inbox import Inbox, ListedAsk, connect_briefly, read_inbox
from craze.web.listing import ListedSessions, SharedListing
from craze.web.rendering import render
from craze.web.screen import ActionDone, PageAction, PageAddress, Parts, WebScreen, unknown_action
from craze.web.screens.asks import ask_card, send_answer

_REREAD_SECONDS = 5
_AGE_SECONDS = 30


class InboxScreen(WebScreen):
    def __init__(
        self, address: PageAddress, listing: SharedListing, memory: dict[str, str]
    ) -> None:
        super().__init__(address, listing, memory)
        self.title = "Inbox" if address.path else "Sessions"
        self._by_machine: dict[str, Inbox] = {}

    async def run(self) -> None:
        await self.listing.sessions.wait_for(lambda sessions: sessions.is_loaded)
        async with open_tasks() as tasks:
            for machine in self.listing.machines:  # A slow machine holds up no other.
                tasks.start_soon(self._follow, machine)
            while True:
                await trio.sleep(_AGE_SECONDS)
                self.changed()

    def render(self, parts: Parts) -> str:
        cards = [
            {
                "key": f"{machine}/{ask.session.incarnation}/{ask.record.id}",
                "machine": machine,
                "session": ask.session,
                "id": ask.record.id,
                "since": moment(ask.record.opened_at) or 0,
                "html": ask_card(ask.record.body.ask, ask.session, is_cut=ask.record.truncated),
            }
            for machine, ask in self._asks()
        ]
        sessions = self.listing.sessions.value
        gaps = [gap.message for inbox in self._by_machine.values() for gap in inbox.gaps]
        return render(
            "inbox.html",
            parts=parts,
            cards=cards,
            troubles=[*sessions.troubles, *gaps],
            working=sum(item.state == "working" for item in sessions.items),
        )

    async def act(self, action: PageAction) -> ActionDone:
        if action.name != "answer":
            raise unknown_action(action)
        ask = await self._any_ask_of(action.get("incarnation"))
        dialer = ask.machine.session_dialer(ask.session.host_id)
        async with connect_briefly(ask.machine, dialer) as session:
            await send_answer(session, action)
        return ActionDone(toast="Answer sent")

    async def _any_ask_of(self, incarnation: str) -> ListedAsk:
        """A page that resumes can answer an ask which this screen has not read yet."""

        def found(asks: Iterable[ListedAsk]) -> ListedAsk | None:
            return next((each for each in asks if each.session.incarnation == incarnation), None)

        if ask := found(ask for _, ask in self._asks()):
            return ask
        inbox = await read_inbox([*self.listing.machines.values()])
        if ask := found(inbox.asks):
            return ask
        if inbox.gaps:
            raise Failure(f"this has been answered, or is out of reach: {inbox.gaps[0].message}")
        raise Failure("this has already been answered")

    def _asks(self) -> list[tuple[str, ListedAsk]]:
        """Each ask with its machine. The oldest is first, so a new one moves no button."""
        asks = [
            (machine, ask)
            for machine, inbox in self._by_machine.items()
            for ask in inbox.asks
            if not ask.record.body.ask.auto
        ]
        return sorted(asks, key=lambda each: moment(each[1].record.opened_at) or 0)

    async def _follow(self, machine: str) -> None:
        """Read a machine's asks again whenever the list says that they have changed.

        A row names only its oldest ask, so a later one can be replaced with no sign. While any is
        open, they are also read now and then: seldom from another machine, where that is a login.
        """

        def waiting(sessions: ListedSessions) -> Set[object]:
            own = (item for item in sessions.items if item.machine == machine)
            return {(item.host_id, item.ask, item.asks) for item in own if item.asks}

        while True:
            seen = waiting(self.listing.sessions.value)
            inbox = await read_inbox([self.machine_named(machine)]) if seen else Inbox()
            self._by_machine[machine] = inbox
            if "" in self._by_machine:
                self.changed()
            pause = _AGE_SECONDS if machine and not inbox.gaps else _REREAD_SECONDS
            with trio.move_on_after(pause if seen else math.inf):
                await self.listing.sessions.wait_for(lambda now: waiting(now) != seen)  # noqa: B023
