"""When the user is notified, by `craze notify` or by a host."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import trio

from actors import Latest
from craze.agents.interface import AskWithdrawn, UsageLimit
from craze.client.follow import send
from craze.client.follow.context import Deadline, FollowContext
from craze.client.locator import LocalLocator
from craze.host.notifier import PAUSE_SECONDS
from craze.store.config_tables import NotificationSettings
from craze.store.notification_log import SentNotification, admit, why_suppressed
from craze.store.usage_limits import UsageLimitStore
from craze.system import desktop_notifications
from craze.system.desktop_notifications import UserNotification, argv_for
from protocol.control.events import Err, TextEvent
from protocol.control.hello import SENDER
from tests.fleet.monitoring.polling import prompted, until
from tests.fleet.monitoring.recording import RECORD, notified
from tests.hub.conftest import CONFIG
from tests.support.scripted_agent import Script
from tests.support.scripted_host import scripted_host
from tests.support.waiting import wait_until

NOON = datetime(2026, 1, 1, 12).timestamp()
NIGHT = {"quiet_hours_start": "22:00", "quiet_hours_end": "07:00"}
HOSTILE = '-u "$(touch ~/ran)" `touch ~/ran`; <b>'


@pytest.mark.parametrize(
    ("hour", "priority", "earlier", "settings", "reason"),
    [
        (0, "normal", [], NIGHT, ""),
        (10, "normal", [], NIGHT, "quiet hours (22:00–07:00)"),
        (18.9, "low", [], NIGHT, "quiet hours"),
        (19, "low", [], NIGHT, ""),
        (10, "high", [], NIGHT, ""),
        (0, "low", [], {"quiet_hours_start": "11:00", "quiet_hours_end": "13:00"}, "quiet hours"),
        (0, "high", [(29, "high", "same")], {}, "coalesced"),
        (0, "low", [(30, "low", "same")], {}, ""),
        (0, "low", [(0, "low", "same")], {"coalesce_window": 0}, ""),
        (0, "normal", [(3599, "normal", "x")], {"max_per_hour": 1}, "limit of 1 an hour"),
        (0, "normal", [(3600, "normal", "x")], {"max_per_hour": 1}, ""),
        (0, "normal", [(5, "low", "x"), (5, "high", "y")], {"max_per_hour": 1}, ""),
        (0, "low", [(5, "normal", "x")], {"max_per_hour": 1}, "limit"),
        (0, "high", [(5, "normal", "x")], {"max_per_hour": 1}, ""),
    ],
)
def test_what_is_held_back(hour, priority, earlier, settings, reason):
    now = NOON + hour * 3600
    past = [SentNotification(now - ago, *rest) for ago, *rest in earlier]
    said = why_suppressed(
        SentNotification(now, priority, "same"), past, NotificationSettings(**settings)
    )
    assert reason in said if reason else not said


def test_senders_that_race_share_one_limit():
    def send(n):
        return admit(UserNotification("craze", str(n)), NotificationSettings(max_per_hour=5), NOON)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(send, range(20))).count("") == 5


def test_osascript_gets_the_text_as_arguments():
    argv = argv_for(UserNotification(HOSTILE, HOSTILE, "high"), "osascript", ())
    assert argv[-3:] == ["--", HOSTILE, HOSTILE]
    assert not any("touch" in word for word in argv[:-2])


def test_notify_send_gets_the_text_as_arguments(craze, world):
    world.program("notify-send", '#!/bin/sh\nprintf "%s\\n" "$@" > "$HOME/shown"')
    craze.configure('[notifications]\nbackend = "notify-send"')
    done = world.run("craze", "notify", "--json", "--priority", "high", "--", HOSTILE)
    assert json.loads(done.stdout) == {"delivered": True, "reason": ""}
    body = HOSTILE.replace("<b>", "&lt;b&gt;")
    assert notified(world.home) == ["--app-name=craze", "--urgency=critical", "--", "craze", body]


def test_a_command_gets_the_text_as_variables_and_only_once(craze, home):
    craze.configure(RECORD)
    craze("notify", "--title", "CI\x1b[31m\nis red", "--", HOSTILE)
    again = craze.run("notify", "--title", "CI is red", "--", HOSTILE)
    assert (again.code, "not shown: coalesced" in again.err) == (0, True)
    assert (notified(home), (home / "ran").exists()) == ([f"normal||CI is red|{HOSTILE}"], False)


def test_a_session_notifies_only_if_the_config_lets_it(craze, home):
    craze.configure(RECORD)
    assert (craze.run("notify", "hi", inside="s-1").code, notified(home)) == (1, [])
    craze.configure(RECORD + "from_sessions = true")
    assert craze.json("notify", "hi", inside="s-1")["delivered"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("", "no notify-send or osascript was found"),
        ('command = "exit 3"', "the notification command failed with exit status 3"),
        ('command = ["absent"]', "cannot run the notification command"),
    ],
)
def test_a_backend_that_fails_is_named_and_uses_up_nothing(craze, settings, reason):
    craze.configure(f"[notifications]\n{settings}")
    assert reason in craze.json("notify", "hi")["reason"]
    done = craze.run("notify", "hi")
    assert (done.code, reason in done.err) == (1, True)


def test_a_backend_that_hangs_is_ended(craze, world, monkeypatch):
    monkeypatch.setattr(desktop_notifications, "DISPATCH_SECONDS", 0.05)
    craze.configure('[notifications]\ncommand = "sleep 600"')
    assert "did not finish" in craze.json("notify", "hi")["reason"]
    assert world.processes("sleep 600") == []


async def test_a_host_tells_only_of_what_nobody_watched(world):
    async def prompt(text):
        count = len(scripted.script.prompts)
        await client.prompt(text)
        await prompted(scripted, count + 1)

    world.config(RECORD)
    async with scripted_host(notifies=True, clock=trio.current_time) as scripted:
        client = await scripted.connect()
        attached = await client.call("session.attach")
        await prompt("Tidy up")
        await scripted.agent.end(error=Err("seen", "other"))
        while "lastTurn" not in await client.call("session.state"):
            pass
        await client.call("session.detach", subscription=attached["subscription"])
        await trio.sleep(2 * PAUSE_SECONDS)  # Time to tell of that turn, if it wrongly would.
        await prompt("again")
        await scripted.agent.ask()
        await until(lambda: len(notified(world.home)) == 2)
        await client.call("asks.answer", askId="perm-1", answer={"optionId": "allow"})
        await scripted.agent.report(TextEvent("All tidy."))
        await scripted.agent.end()
        await until(lambda: len(notified(world.home)) == 3)
        await prompt("more")
        await scripted.agent.end(error=Err("out of credit", "other"))
        await until(lambda: len(notified(world.home)) == 4)
    assert [line.replace(": Tidy up", "") for line in notified(world.home)] == [
        "normal|needs_input|n-fake-1 needs you|Shell",
        "craze answer n-fake-1 perm-1",
        "low|finished|n-fake-1 finished|All tidy.",
        "normal|failed|n-fake-1 failed|out of credit",
    ]


@pytest.mark.long
async def test_each_turns_limit_is_told_and_its_end_only_once(world, tmp_path):
    def statuses():
        return [line.split("|")[1] for line in notified(world.home) if "|" in line]

    world.config(RECORD + '\ncoalesce_window = "0s"')
    limits = UsageLimitStore(tmp_path / "limits")
    async with scripted_host(notifies=True, clock=time.time, usage_limits=limits) as scripted:
        client = await scripted.connect()
        await client.prompt("one")
        await prompted(scripted, 1)
        await scripted.agent.end(error=Err("no more"), limit=UsageLimit(time.time() + 3600))
        await until(lambda: len(statuses()) == 1)
        await client.call("session.cancel")
        await client.prompt("two")
        await until(lambda: len(statuses()) == 2)
        await client.call("session.recover")
        await prompted(scripted, 2)
        await scripted.agent.end()
        await until(lambda: len(statuses()) == 3)
        answer = await scripted.agent.ask()
        await until(lambda: len(statuses()) == 4)
        await scripted.agent.report(AskWithdrawn(answer))
        await trio.sleep(3 * PAUSE_SECONDS)  # Time to tell of that turn again, if it wrongly would.
    assert statuses() == ["limited", "limited", "finished", "needs_input"]


async def test_a_start_that_fails_unwatched_is_told(world):
    world.config(RECORD)
    async with scripted_host(Script(start_error="not logged in"), notifies=True):
        await until(lambda: notified(world.home))
    assert notified(world.home) == ["normal|failed|n-fake-1 failed|not logged in"]


@pytest.mark.long
def test_a_turn_that_ends_before_its_sender_has_left_is_told(world):
    async def leave_after_the_turn():
        context = FollowContext(LocalLocator(str), Deadline(Latest(0)))
        async with send._send_with_retries(context, session, "run turnfail", SENDER) as live:
            await live.until(lambda _: False)

    world.config(CONFIG + RECORD)
    session = json.loads(world.run("craze", "new", "--wait", "--json", "hello").stdout)["session"]
    trio.run(leave_after_the_turn)
    wait_until(lambda: notified(world.home), "a notification")
    assert notified(world.home)[0].startswith("normal|failed|")
