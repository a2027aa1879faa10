"""Sending a notification under the user's settings, for a host and for `craze notify`."""

import time
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.store.config_tables import NotificationSettings
from craze.system.desktop_notifications import UserNotification, chosen_backend, show
from craze.system.terminal_text import clean_title, strip_controls
from protocol.text import KIB, truncate_bytes

_MESSAGE_BYTES = 2 * KIB


class NoBackend(Failure):
    """This machine has nothing to show a notification with."""


def find_backend(settings: NotificationSettings) -> str:
    """The name of the backend that the settings choose. Raises `NoBackend`."""
    if settings.backend == "ntfy" and not settings.ntfy_url:
        raise NoBackend('[notifications] has backend = "ntfy", and no ntfy_url')
    if settings.backend == "ntfy" or (
        settings.backend == "auto" and settings.ntfy_url and not settings.command
    ):
        return "ntfy"
    if backend := chosen_backend(settings.backend, settings.command):
        return backend
    if settings.backend == "command":
        raise NoBackend('[notifications] has backend = "command", and no command')
    if settings.backend == "auto":
        raise NoBackend("no notify-send or osascript was found, and [notifications] has no command")
    raise NoBackend(f"{settings.backend} was not found")


async def send_notification(
    notification: UserNotification, settings: NotificationSettings
) -> str | None:
    """Show a notification, or return why the settings hold it back. Raises `Failure`."""
    if not settings.enabled:
        return "notifications are switched off"
    backend = find_backend(settings)
    from craze.store.notification_log import admit, withdraw  # Most hosts never need SQLite.

    shown, now = _made_safe(notification), time.time()
    if reason := await trio.to_thread.run_sync(admit, shown, settings, now):
        return reason
    try:
        if backend == "ntfy":
            from craze.client.ntfy import push  # It loads TLS and HTTP.

            await push(shown, settings)
        else:
            await show(shown, backend, settings.command)
    except Failure:
        await trio.to_thread.run_sync(withdraw, shown, now)
        raise
    return None


def _made_safe(notification: UserNotification) -> UserNotification:
    def safe(title: str, message: str) -> tuple[str, str]:
        message = truncate_bytes(strip_controls(message).strip(), _MESSAGE_BYTES)
        return clean_title(title) or "craze", message

    title, message = safe(notification.title, notification.message)
    return replace(
        notification, title=title, message=message, discreet=safe(*notification.discreet)
    )
