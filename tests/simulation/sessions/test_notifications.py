from dataclasses import replace

import pytest
import trio

from craze.client import notifications, ntfy
from craze.host import notifier
from craze.web import connection
from tests.simulation.harness import is_caught
from tests.simulation.sessions.notifications import simulate_notifications


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.long)])
def test_news_that_nobody_watches_is_pushed_once(seeds):
    met = set().union(*map(simulate_notifications, seeds))
    rare = {"needs you", "finished", "failed", "limited", "a page", "a stop in a push"}
    assert rare <= met if seeds[0] else met


def with_a_new_key(*arguments, real=notifier.notification_for):
    return (news := real(*arguments)) and (object(), news[1])


def never_watched(row, _, real=notifier.notification_for):
    return real(row, 0)


def always_visible(page, show, real=connection._Connection._on_show):
    real(page, replace(show, visible=True))


def indiscreet(notification):
    return replace(notification, discreet=(notification.title, notification.message))


async def push_to_the_end(*arguments, real=ntfy.push):
    with trio.CancelScope(shield=True):
        await real(*arguments)


FAULTS = {
    "no memory": (notifier, "notification_for", with_a_new_key, "told twice"),
    "no watchers": (notifier, "notification_for", never_watched, "though watched"),
    "a hidden page watches": (connection._Connection, "_on_show", always_visible, "nobody was"),
    "no discretion": (notifications, "_made_safe", indiscreet, "sent unasked"),
    "a push outlasts the stop": (ntfy, "push", push_to_the_end, "stop"),
}


@pytest.mark.long
@pytest.mark.parametrize("planted", FAULTS)
def test_a_fault_that_is_put_in_is_caught(planted, monkeypatch):
    owner, name, fault, complaint = FAULTS[planted]
    monkeypatch.setattr(owner, name, fault)
    assert is_caught(simulate_notifications, complaint)
