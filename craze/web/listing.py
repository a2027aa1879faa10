"""`SharedListing`: the list of sessions, followed once for all pages, while there are any."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import is_not
from typing import Any

import trio

from actors import Latest, Started, open_tasks
from craze.client.machines.machine import LOCAL, Machine, all_machines
from craze.client.pools.sessions import job_machines
from craze.errors import Failure
from craze.fleet.listing.annotations import Annotations
from craze.fleet.listing.feed import Feed
from craze.fleet.listing.items import ListItem
from craze.fleet.pulls import follow_pulls
from craze.store.config import load_config
from craze.system.ids import short_id
from craze.web.finisher import Finisher
from protocol.frozen import frozen

_LINGER_SECONDS = 90
"""A phone that comes back this soon finds the list ready, with no new login to other machines."""


@frozen
class ListedSessions:
    items: tuple[ListItem, ...] = ()
    troubles: tuple[str, ...] = ()
    """Why the list may be incomplete."""
    is_loaded: bool = False


class SharedListing:
    def __init__(self) -> None:
        self.sessions = Latest(ListedSessions())
        self.machines: dict[str, Machine] = {"": LOCAL}
        """By name, which is `""` for this machine."""
        self.finisher = Finisher()
        """It runs the landings and pull requests of these sessions."""
        self._users = Latest(0)
        self._feed: Feed | None = None
        self._config_trouble: tuple[str, ...] = ()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if not self.sessions.value.is_loaded:
            self._read_machines()
        self._users.publish(self._users.value + 1)
        try:
            yield
        finally:
            self._users.publish(self._users.value - 1)

    def find(self, machine: str, session_id: str) -> ListItem | None:
        key = f"{machine}/{session_id}"
        return next((item for item in self.sessions.value.items if item.key == key), None)

    def refresh(self) -> None:
        if self._feed:
            self._feed.refresh_now()

    async def run(self, started: Started[None]) -> None:
        started(None)
        while True:
            await self._users.wait_for(bool)
            async with open_tasks() as tasks:
                self._start_following(tasks)
                await self._until_unused()
            self.sessions.publish(ListedSessions())

    def _read_machines(self) -> None:
        try:
            machines = [*all_machines(load_config()), *job_machines()]
        except Failure as failure:
            self._config_trouble = (str(failure),)
        else:
            self.machines = {"" if each.is_local else each.name: each for each in machines}
            self._config_trouble = ()

    def _start_following(self, tasks: trio.Nursery) -> None:
        self._feed = feed = Feed(list(self.machines.values()), "web")
        feed.wanted.set()
        annotations = Annotations(feed, lambda: None)

        async def publish_at_each_change_of(source: Latest[Any]) -> None:
            while True:
                seen = source.value
                items = _naming_awaited(tuple(annotations.apply_to(feed.items.value)))
                troubles = (*self._config_trouble, *feed.machine_errors)
                self.sessions.publish(ListedSessions(items, troubles, not feed.is_loading.value))
                await source.wait_for(partial(is_not, seen))

        for job in (feed.run, annotations.follow_steps, annotations.follow_summaries, follow_pulls):
            tasks.start_soon(job)
        for source in (feed.items, feed.is_loading, annotations.known):
            tasks.start_soon(publish_at_each_change_of, source)

    async def _until_unused(self) -> None:
        while self._users.value:
            await self._users.wait_for(lambda users: not users)
            with trio.move_on_after(_LINGER_SECONDS):
                await self._users.wait_for(bool)


def with_titles(reason: str, machine: str, items: Sequence[ListItem]) -> str:
    """Why a session waits, with titles in place of ids, which the browser's list does not show."""
    for item in awaited_in(reason, machine, items):
        reason = reason.replace(short_id(item.session_id), f"“{item.name}”")
    return reason


def awaited_in(reason: str, machine: str, items: Sequence[ListItem]) -> list[ListItem]:
    return [
        each for each in items if each.machine == machine and short_id(each.session_id) in reason
    ]


def _naming_awaited(items: Sequence[ListItem]) -> tuple[ListItem, ...]:
    return tuple(
        each
        if each.has_started
        else replace(each, detail=with_titles(each.detail, each.machine, items))
        for each in items
    )
