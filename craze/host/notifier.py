"""The herald: it tells the user when a session needs them, fails or finishes unwatched."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress

import trio

from actors import Latest, Started, open_tasks
from craze.client.notifications import NoBackend, send_notification
from craze.errors import Failure
from craze.host.context import HostContext
from craze.session.messages import ReadRow
from craze.store.config import load_config
from craze.system.desktop_notifications import DesktopNotification, Priority
from craze.system.ids import short_id
from protocol.control.errors import Refusal
from protocol.control.session_info import SessionRow, standing_of
from protocol.times import parse_time

PAUSE_SECONDS = 0.25

log = logging.getLogger(__name__)


def news_in(row: SessionRow, watched_until: float) -> tuple[object, DesktopNotification] | None:
    """What a row with nobody attached calls for, and a key that is the same until that changes."""
    short, standing, turn = short_id(row.session_id), standing_of(row), row.last_turn

    def notice(what: str, status: str, priority: Priority, text: str) -> DesktopNotification:
        title = f"{short} {what}: {row.title}".removesuffix(": ")
        return DesktopNotification(title, text or what, priority, row.session_id, status)

    if ask := row.head_ask:
        text = f"{ask.summary or ask.label}\ncraze answer {short} {ask.id}"
        return ask.id, notice("needs you", "needs_input", "normal", text)
    if row.start_failed and watched_until == -math.inf:  # As when a message has loaded it.
        return "start", notice("failed", "failed", "normal", row.start_err)
    if turn is None or standing == "working" or parse_time(turn.ended_at) <= watched_until:
        return None
    if turn.outcome == "failed":
        return turn, notice("failed", "failed", "normal", turn.err)
    if turn.outcome == "done":
        return turn, notice("finished", "finished", "low", row.last_reply)
    return None


async def run_notifier(
    started: Started[None], host: HostContext, clock: Callable[[], float]
) -> None:
    """It looks only after a change, so an idle host spends nothing on it."""
    watched_until, told = Latest(-math.inf), None
    async with open_tasks() as tasks:
        tasks.start_soon(_note_departures, host.audience.size, clock, watched_until)
        started(None)
        with suppress(Refusal):  # The session is closing.
            while True:
                await host.audience.size.wait_for(lambda size: size == 0)
                await trio.sleep(PAUSE_SECONDS)
                seen = host.session.changes.value
                row, _ = await host.session.ref.ask(ReadRow)
                news = None if host.audience.size.value else news_in(row, watched_until.value)
                if news and news[0] != told:
                    told = news[0]
                    await _announce(news[1])
                await host.session.changes.wait_past(seen)


async def _note_departures(
    audience: Latest[int], clock: Callable[[], float], watched_until: Latest[float]
) -> None:
    while True:
        await audience.wait_for(bool)
        await audience.wait_for(lambda size: size == 0)
        watched_until.publish(clock())


async def _announce(notification: DesktopNotification) -> None:
    settings = load_config().notifications  # Afresh: a host can run for days.
    if not settings.enabled or (notification.status == "finished" and not settings.on_finished):
        return
    try:
        if reason := await send_notification(notification, settings):
            log.info("no notification: %s", reason)
    except NoBackend:
        pass
    except (Failure, ImportError) as error:  # craze may be being reinstalled.
        log.warning("no notification: %s", error)
