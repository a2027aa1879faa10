"""`craze msg`: direct messages and topics."""

import json
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from craze.client.prompting import remember_prompt
from craze.errors import Failure
from craze.store import messages
from craze.store.config_tables import MessageLimits, NotificationSettings
from craze.store.fleet_events import fleet_events_after
from craze.store.message_rules import (
    BODY_BYTES,
    CRAZE,
    MessageDraft,
    Sender,
    inbox_of,
    why_not_wake,
)
from craze.store.notification_log import NOTIFICATION_LOG, admit
from craze.store.paths import craze_dir
from craze.store.prompt_history import read_history
from craze.store.registry import live_hosts
from craze.store.session_metadata import save_parent_and_labels
from craze.system.desktop_notifications import UserNotification
from craze.system.redaction import MARKER
from protocol.times import format_time
from tests.support.waiting import wait_until

SAMPLES = Path(__file__).parents[2] / "store" / "samples"
LIMITS = MessageLimits(max_hops=3, wakes_per_hour=5)


@pytest.mark.parametrize(
    ("sender", "hops", "recent", "reason"),
    [
        (Sender("a"), 3, 4, ""),
        (Sender("a"), 4, 0, "sessions have woken each other 3 times in a row"),
        (Sender("a"), 1, 5, "it was woken 5 times in the last hour"),
        (Sender("pid:7"), 9, 99, ""),
        (CRAZE, 9, 99, ""),
    ],
)
def test_who_may_wake_a_session(sender, hops, recent, reason):
    assert why_not_wake(sender, hops, recent, LIMITS) == reason


def test_two_sessions_that_answer_each_other_come_to_rest():
    sender, receiver, woken = "a", "b", 0
    while messages.deliver(receiver, MessageDraft(Sender(sender), "you too"), LIMITS).wakes:
        messages.end_wake(sender)
        messages.confirm_wake(receiver, messages.begin_wake(receiver)[-1].seq)
        sender, receiver, woken = receiver, sender, woken + 1
    assert (woken, messages.begin_wake(receiver)) == (3, [])
    assert [topic.unread for topic in messages.list_streams("")] == [2, 2]


def test_chains_that_keep_starting_afresh_meet_the_hourly_limit():
    wakes = []
    for _ in range(7):
        wakes.append(messages.deliver("b", MessageDraft(Sender("a"), "again"), LIMITS).wakes)
        for message in messages.begin_wake("b"):
            messages.confirm_wake("b", message.seq)
        messages.end_wake("b")
    assert wakes == [True] * 5 + [False] * 2


def test_writers_that_race_to_a_new_store_lose_nothing():
    def write(n):
        return messages.publish("news", MessageDraft(CRAZE, str(n))).seq

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(write, range(80))) == list(range(1, 81))
    assert {each.body for each in messages.read_stream("news", after=0)} == {*map(str, range(80))}


def test_a_stream_keeps_only_its_newest_messages(craze):
    craze.configure("[messages]\nmax_per_stream = 2\n")
    for body in "abc":
        craze("msg", "pub", "-t", "news", body)
        craze("msg", "send", "user", body)
    for reading in ["sub", "-t", "news"], ["inbox"]:
        assert [each["body"] for each in craze.lines("msg", *reading)] == ["b", "c"]


def test_old_messages_go_and_later_ones_are_still_unread(craze):
    craze.configure('[messages]\nmax_age = "7d"\n')
    for topic, days in {"old": 8, "recent": 6}.items():
        craze("msg", "pub", "-t", topic, "first")
        craze("msg", "ack", "-t", topic)
        with messages.MESSAGES.writing() as db:
            then = format_time(time.time() - days * 86400)
            db.execute("UPDATE messages SET created_at = ? WHERE stream = ?", (then, topic))
    assert [each["name"] for each in craze.json("msg", "topics")["topics"]] == ["recent"]
    craze("msg", "pub", "-t", "old", "second")
    assert [each["seq"] for each in craze.lines("msg", "sub", "-t", "old")] == [2]


def test_damaged_notices_hold_back_no_notification():
    craze_dir().mkdir()
    NOTIFICATION_LOG.path.write_bytes(b"no database" * 100)
    assert admit(UserNotification("craze", "hello"), NotificationSettings(), 1767225601) == ""


def test_the_first_stores_open_and_a_newer_one_is_refused():
    craze_dir().mkdir()
    for name in ("messages", "notices", "bulletins"):
        shutil.copy(SAMPLES / f"{name}-1.db", craze_dir() / f"{name}.db")
    assert [each.body for each in messages.read_stream("news", after=0)] == ["first", "second"]
    assert messages.read_position("user", "news") == 1
    assert messages.publish("news", MessageDraft(CRAZE, "third")).seq == 3
    assert [each.body for each in messages.begin_wake("s-1")] == ["wake up"]
    assert "coalesced" in admit(
        UserNotification("craze", "hello"), NotificationSettings(), 1767225601
    )
    assert fleet_events_after(0)[1][0][1] == "s-1 deleted  A title"
    with closing(sqlite3.connect(messages.MESSAGES.path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(Failure, match="newer craze"):
        messages.publish("news", MessageDraft(CRAZE, "third"))


def test_each_reader_has_its_own_position_in_a_topic(craze):
    assert (craze("msg", "sub", "-t", "news"), craze("msg", "topics")) == ("", "no topics\n")
    first = craze.json("msg", "pub", "-t", "news", "one\n\x1b[2Jmsg_forged", inside="s-1")
    craze("msg", "pub", "-t", "news", "--thread", first["id"], "--no-reply", "two")
    craze("msg", "pub", "-t", "news", "three")
    craze("msg", "pub", "-t", "_system.x", "hidden")
    assert craze("msg", "sub", "-t", "news").splitlines()[:3] == [
        f"{first['id']}  {first['created_at'][:19]}Z  from session s-1",
        "  │ one",
        "  │ msg_forged",
    ]
    thread = craze.lines("msg", "sub", "-t", "news", "--thread", first["id"])
    assert [(each["seq"], each.get("no_reply")) for each in thread] == [(1, None), (2, True)]
    assert len(craze.lines("msg", "sub", "-t", "news", "--ack")) == 3
    assert craze("msg", "sub", "-t", "news") == ""
    assert len(craze.lines("msg", "sub", "-t", "news", "--all")) == 3
    assert craze.json("msg", "topics") == {"topics": [{"name": "news", "total": 3, "unread": 0}]}
    assert craze.json("msg", "topics", inside="s-1")["topics"][0]["unread"] == 3
    assert craze("msg", "ack", "-t", "news", inside="s-1") == "marked 3 read in news\n"
    assert "_system.x" in craze("msg", "topics", "--system")


def test_a_message_comes_from_a_file_as_people_save_it(craze, tmp_path):
    (tmp_path / "note").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert craze.json("msg", "send", "user", "-f", tmp_path / "note")["body"] == "one\ntwo"
    (tmp_path / "note").write_bytes(b"\xff\x00\x01")
    assert "not UTF-8" in craze.run("msg", "send", "user", "-f", tmp_path / "note").err
    assert craze.json("msg", "ack") == {"stream": "inbox:user", "acknowledged": 1}


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        (["pub", "-t", "inbox:user", "x"], 2, "a topic is"),
        (["pub", "-t", "news", " "], 2, "the message is empty"),
        (["pub", "-t", "news", "x" * (BODY_BYTES + 1)], 2, "at most 256 KiB"),
        (["pub", "-t", "news", "-f", "/dev/zero"], 2, "at most 256 KiB"),
        (["pub", "-t", "news", "-f", "absent"], 1, "cannot read the message from absent"),
        (["pub", "-t", "news", "-f", "absent", "x"], 2, "not both"),
        (["pub", "-t", "news", "--reply-to", "a\nb", "x"], 2, "a topic is"),
        (["send"], 2, "name the receiver"),
        (["send", "nobody", "x"], 1, "no session nobody"),
        (["send", "--parent", "x"], 2, "only inside a session"),
        (["inbox", "--ack", "--thread", "msg_1"], 2, "mutually exclusive"),
    ],
    ids=range(11),
)
def test_bad_input_is_one_line_and_stores_nothing(craze, words, code, complaint):
    done = craze.run("msg", *words)
    assert (done.code, done.err.count("\n"), complaint in done.err) == (code, 1, True), done
    assert not messages.MESSAGES.path.exists()


def test_relatives_are_reached_without_their_ids(craze):
    save_parent_and_labels("child", "top", [])
    save_parent_and_labels("grandchild", "child", [])
    sent = craze.lines("msg", "send", "--children", "-q", "stop", inside="top")
    assert {each["stream"] for each in sent} == {"inbox:child", "inbox:grandchild"}
    craze("msg", "send", "--parent", "-q", "done", inside="child")
    assert [each["sender_id"] for each in craze.lines("msg", "inbox", inside="top")] == ["child"]
    assert "has no parent" in craze.run("msg", "send", "--parent", "x", inside="top").err


def test_readers_wait_and_follow(craze, world):
    follower = world.start("craze", "msg", "sub", "-t", "news", "-F", "--ack", "--json")
    waiter = world.start("craze", "msg", "inbox", "--wait")
    for word in ("one", "two"):
        craze("msg", "pub", "-t", "news", word)
        follower.wait_for(word)
    assert world.run("craze", "msg", "send", "user", stdin="from a pipe\n").returncode == 0
    assert waiter.finish().stdout.endswith("from user\n  │ from a pipe\n")
    follower.signal(signal.SIGINT)
    done = follower.finish()
    assert (done.returncode, [json.loads(x)["seq"] for x in done.stdout.splitlines()]) == (
        0,
        [1, 2],
    )


def test_a_message_wakes_a_running_session_and_loads_an_ended_one(craze):
    session = craze.json("new", "--wait", "hello")["session"]

    def wait_for_wake(text):
        wait_until(lambda: text in craze.prompts[-1], f"a prompt with {text!r}")
        craze("wait", session)

    assert not craze.json("msg", "send", session, "-q", "no hurry")["wakes"]
    assert craze.json("msg", "send", session[-8:], "first", inside="peer")["wakes"]
    wait_for_wake("From session peer; to reply: craze msg send peer TEXT\n> first")

    craze("stop", session)
    wait_until(lambda: not live_hosts(), "the host to go")
    held = craze.run("msg", "send", session, "second", inside="peer")
    assert (held.code, "not woken: it was stopped" in held.err, live_hosts()) == (0, True, [])
    craze("msg", "send", session, "third")
    wait_for_wake("> third")
    bodies = [each["body"] for each in craze.lines("msg", "inbox", "--session", session)]
    assert (bodies, len(craze.prompts)) == (["no hurry", "first", "second", "third"], 3)


@pytest.mark.long
def test_a_key_is_stored_in_no_message_and_no_prompt_history(world, monkeypatch):
    env = {"SOME_TOKEN": (key := "tok-4711-4711")}
    for words in (("send", "user"), ("pub", "--topic=news")):
        assert world.run("craze", "msg", *words, f"use {key}", env=env).returncode == 0
    monkeypatch.setenv("SOME_TOKEN", key)
    remember_prompt(f"use {key}")
    stored = [messages.read_stream(each, after=0)[0].body for each in (inbox_of("user"), "news")]
    assert [*stored, *read_history()] == [f"use {MARKER}"] * 3
