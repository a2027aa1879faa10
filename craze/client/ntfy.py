"""Pushing a notification to a phone through an ntfy server, with a link into `craze web`.

The server may be somebody else's, so it gets a session's text only if the settings say so. A
topic's name is as good as a password, and no error repeats it.
"""

from contextlib import suppress
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from craze.errors import Failure
from craze.store.config_tables import NotificationSettings
from craze.store.devices import read_pairings
from craze.system.desktop_notifications import DISPATCH_SECONDS, UserNotification
from craze.system.http import HttpClient, HttpFailed, is_loopback
from protocol.codec import encode
from protocol.frozen import frozen
from protocol.text import MIB

_PRIORITIES = {"low": 2, "normal": 3, "high": 4}
_ADVICE = {401: "check ntfy_token", 403: "check ntfy_token", 429: "it limits how much you send"}


@frozen(kw_only=True)
class NtfyMessage:
    """It is sent as JSON, so that no text goes into a header."""

    topic: str
    title: str
    message: str
    priority: int
    click: str = ""


async def push(notification: UserNotification, settings: NotificationSettings) -> None:
    """Raises `Failure`."""
    server, _, topic = settings.ntfy_url.rpartition("/")
    headers = {"content-type": "application/json"}
    if settings.ntfy_token:
        if not (server.startswith("https:") or is_loopback(server)):
            raise Failure("ntfy_token is sent only to an https ntfy_url")
        headers["authorization"] = f"Bearer {settings.ntfy_token}"
    detailed = notification.title, notification.message
    title, text = detailed if settings.ntfy_details else notification.discreet
    message = NtfyMessage(
        topic=topic,
        title=title,
        message=text,
        priority=_PRIORITIES[notification.priority],
        click=link_to(notification, settings.web_url or _served_url()),
    )
    try:
        async with HttpClient() as client:
            response = await client.fetch(
                "POST", f"{server}/", headers, encode(message), within=DISPATCH_SECONDS, limit=MIB
            )
    except HttpFailed as error:
        raise Failure(f"cannot reach the ntfy server: {error}") from None
    if response.status != 200:
        advice = _ADVICE.get(response.status, "check ntfy_url")
        raise Failure(f"the ntfy server answered {response.status}; {advice}")


def link_to(notification: UserNotification, web_url: str) -> str:
    """The page of the notification's ask or session. A `?machine=NAME` in `web_url` is kept."""
    if not web_url:
        return ""
    parts = urlsplit(web_url)
    path = f"/s/{quote(notification.session, safe='')}" if notification.session else "/"
    query = parse_qsl(parts.query) + ([("ask", notification.ask)] if notification.ask else [])
    return parts._replace(path=path, query=urlencode(query), fragment="").geturl()


def _served_url() -> str:
    with suppress(Failure):  # The notification is still worth having without its link.
        return read_pairings().url
    return ""
