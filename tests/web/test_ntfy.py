"""The ntfy backend's settings and links. `browser/test_push.py` has the real server."""

import pytest

from craze.client.notifications import NoBackend, find_backend
from craze.client.ntfy import link_to, push
from craze.errors import Failure
from craze.store.config_section import TableReader
from craze.store.config_tables import NotificationSettings
from craze.system.desktop_notifications import UserNotification
from tests.support.loopback import Loopback

TOPIC = "https://ntfy.example.net/secret-topic"


@pytest.mark.parametrize(
    ("web_url", "session", "ask", "link"),
    [
        ("", "s1", "a1", ""),
        ("https://box", "", "", "https://box/"),
        ("https://box", "s1", "", "https://box/s/s1"),
        ("https://desk/?machine=box", "s1", "a&1", "https://desk/s/s1?machine=box&ask=a%261"),
    ],
)
def test_where_a_tap_leads(web_url, session, ask, link):
    assert link_to(UserNotification("", "", session=session, ask=ask), web_url) == link


def test_which_backend_is_used():
    assert find_backend(NotificationSettings(ntfy_url=TOPIC)) == "ntfy"
    assert find_backend(NotificationSettings(ntfy_url=TOPIC, command=("true",))) == "command"
    with pytest.raises(NoBackend, match="no ntfy_url"):
        find_backend(NotificationSettings(backend="ntfy"))


@pytest.mark.parametrize("url", ["secret", "https://secret.net", "https://me:secret@host/topic", 7])
def test_a_bad_topic_is_reported_and_not_repeated(url):
    problems = []
    settings = TableReader({"ntfy_url": url}, "", problems).settings(NotificationSettings)
    assert settings.ntfy_url == ""
    assert ["ntfy_url must be like" in line and "secret" not in line for line in problems] == [True]


class Recorder(Loopback):
    heard = b""

    def serve(self, exchange):
        self.heard += exchange.body
        exchange.answer(200, b"{}")


@pytest.mark.parametrize("has_details", [False, True])
async def test_text_is_sent_only_if_asked_for(has_details):
    with Recorder() as server:
        settings = NotificationSettings(ntfy_url=f"{server.url}/topic", ntfy_details=has_details)
        await push(UserNotification("a title", "an error"), settings)
    assert [text in server.heard for text in (b"a title", b"an error")] == [has_details] * 2


async def test_a_token_is_not_sent_in_clear():
    settings = NotificationSettings(ntfy_url="http://ntfy.invalid/topic", ntfy_token="tk_1")
    with pytest.raises(Failure, match="only to an https"):
        await push(UserNotification("craze", "hi"), settings)
