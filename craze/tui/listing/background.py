"""Following the other sessions while one is on the stage. It is loaded after the first frame."""

import trio

from craze.client.machines.machine import all_machines
from craze.store.config import load_config
from craze.tui.listing.feed import Feed
from craze.tui.session_switcher import SessionSwitcher


def start_feed(visits: SessionSwitcher, tasks: trio.Nursery) -> Feed:
    feed = Feed(all_machines(load_config()))
    tasks.start_soon(feed.run)
    tasks.start_soon(_count_those_who_wait, feed, visits)
    return feed


async def _count_those_who_wait(feed: Feed, visits: SessionSwitcher) -> None:
    items = feed.items.value
    while True:
        items = await feed.items.wait_past(items)
        visits.count_waiting({item.key for item in items if item.state == "needs you"})
