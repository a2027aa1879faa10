"""The notifier: it tells the user when a session that nobody watches asks, fails or finishes."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import trio

from actors import ActorGone, Latest, Started, open_tasks
from craze.client.notifications import NoBackend, send_notification
from craze.client.roster.row_status import hold_text
from craze.errors import Failure
from craze.host.messages import HostState
from craze.host.row_watch import NextChange
from craze.session.actor import SessionHandle
from craze.session.messages import ReadRow
from craze.store.config import load_config
from craze.system.desktop_notifications import Priority, UserNotification
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from protocol.control.errors import Refusal
from protocol.control.session_info import SessionRow, status_of_row
from protocol.times import parse_time

PAUSE_SECONDS = 0.25

log = logging.getLogger(__name__)


def notification_for(
    row: SessionRow, watched_until: float
) -> tuple[object, UserNotification] | None:
    """A key for the row's news, so that it is sent only once, and its notification.

    `watched_until` is when the last watching client left. A turn that ended before then was seen.
    It is minus infinity until any client has attached.
    """
    short, turn = short_id(row.session_id), row.last_turn

    def notice(what: str, status: str, priority: Priority, text: str) -> UserNotification:
        title = f"{short} {what}: {row.title}".removesuffix(": ")
        # The row's title comes from a prompt or from the agent, so it is not discreet.
        discreet = f"{short} {what}", row_text(f"{row.provider.name} in {Path(row.workspace).name}")
        ask_id = row.head_ask.id if row.head_ask else ""
        return UserNotification(
            title, text or what, priority, row.session_id, status, ask_id, discreet
        )

    if ask := row.head_ask:
        text = f"{ask.summary or ask.label}\ncraze answer {short} {ask.id}"
        return ask.id, notice("needs you", "needs_input", "normal", text)
    if hold := row.hold:  # A limit is told once in a turn, however often it is put off.
        news = notice("limited", "limited", "normal", hold_text(hold))
        return (("limited", row.last_result), news) if hold.state == "limited" else None
    if row.start_failed and watched_until == -math.inf:  # No client saw the error.
        return "start", notice("failed", "failed", "normal", row.start_err)
    is_working = status_of_row(row) == "working"
    if turn is None or is_working or parse_time(turn.ended_at) <= watched_until:
        return None
    if turn.outcome == "failed":
        return turn, notice("failed", "failed", "normal", turn.err)
    if turn.outcome == "done":
        return turn, notice("finished", "finished", "low", row.last_reply)
    return None


async def run_notifier(
    started: Started[None],
    host_state: Latest[HostState],
    session: SessionHandle,
    clock: Callable[[], float],
) -> None:
    """Read the row after each change while no client is attached. An idle host does no work."""
    watched_until = Latest(0.0)
    last_sent: object = None
    told_turn: object = None  # It stays told, though an ask of background work comes after it.
    async with open_tasks() as tasks:
        tasks.start_soon(_record_departures, host_state, clock, watched_until)
        started(None)
        with suppress(Refusal, ActorGone):  # The session is closing.
            while True:
                await host_state.wait_for(lambda state: not state.attached)
                await trio.sleep(PAUSE_SECONDS)
                change = NextChange(session, host_state)
                row, _ = await session.ref.ask(ReadRow)
                seen_until = watched_until.value if host_state.value.arrivals else -math.inf
                if news := notification_for(row, seen_until):
                    key, notification = news
                    if key not in (last_sent, told_turn) and not host_state.value.attached:
                        last_sent, told_turn = key, key if key == row.last_turn else told_turn
                        await _send(notification)
                await change.wait()


async def _record_departures(
    host_state: Latest[HostState], clock: Callable[[], float], watched_until: Latest[float]
) -> None:
    while True:
        await host_state.wait_for(lambda state: state.watching)
        await host_state.wait_for(lambda state: not state.watching)
        watched_until.publish(clock())


async def _send(notification: UserNotification) -> None:
    settings = load_config().notifications  # Read anew, since a host can run for days.
    if not settings.enabled or (notification.status == "finished" and not settings.on_finished):
        return
    try:
        if reason := await send_notification(notification, settings):
            log.info("no notification: %s", reason)
    except NoBackend:
        pass
    except (Failure, ImportError) as error:  # An import fails while craze is reinstalled.
        log.warning("no notification: %s", error)
