"""Sending a notification under the user's rules, for a host and for `craze notify` alike."""

import time
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.store.config_fleet import Notifications
from craze.system.desktop import Notification, chosen_backend, show
from craze.system.terminal_text import clean_title, inert
from protocol.text import KIB, marked_head

NO_BACKEND = "no notify-send or osascript was found, and [notifications] has no command"
_MESSAGE_BYTES = 2 * KIB


async def send_notification(notification: Notification, settings: Notifications) -> str:
    """Why it was not delivered, or nothing. Never raises."""
    if not settings.enabled:
        return "notifications are switched off"
    if not (backend := chosen_backend(settings.backend, settings.command)):
        return NO_BACKEND
    from craze.store.notices import admit, withdraw  # Most hosts never need SQLite.

    shown, now = _made_safe(notification), time.time()
    try:
        if reason := await trio.to_thread.run_sync(admit, shown, settings, now):
            return reason
        try:
            await show(shown, backend, settings.command)
        except Failure:
            await trio.to_thread.run_sync(withdraw, shown, now)
            raise
    except Failure as failure:
        return str(failure)
    return ""


def _made_safe(notification: Notification) -> Notification:
    message = marked_head(inert(notification.message).strip(), _MESSAGE_BYTES)
    return replace(notification, title=clean_title(notification.title) or "craze", message=message)
