"""Usage limits and `craze recover`, with real hosts that are killed."""

import json
import os
import signal

import pytest

from craze.store.deferred import DeferredStore
from craze.store.index import remove_sessions, saved_row
from craze.store.registry import live_hosts
from tests.support.repository import repository
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long
AGENTS = """provider = "one"
[agents.one]
command = ["craze-fake-agent"]
fallback = {fallback}
[agents.two]
command = ["craze-fake-agent"]
[agents.broken]
command = ["false"]
"""


def craze(world, *words):
    done = world.run("craze", *words, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def state_of(world, session):
    return craze(world, "info", session)["state"]


def end_host(how):
    (host,) = live_hosts()
    os.kill(host.pid, how)
    wait_until(lambda: not live_hosts(), "the host's end")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_cut_off_turn_goes_on_with_its_files_its_check_and_its_queue(world, how):
    world.config(AGENTS.format(fallback=[]))
    repository(world.workspace, {"README": "shop\n"})
    task = "sh echo ran >> first; sleep 600 @resumed sh touch second"
    session = craze(world, "new", "--unattended", "--check", "test -e second", task)["session"]
    craze(world, "send", session, "sh echo ran >> queued")
    wait_until((world.workspace / "first").exists, "the turn's first file")
    end_host(how)

    listed = world.run("craze", "ps")
    assert "interrupted" in listed.stdout
    assert "craze recover --all" in listed.stderr
    assert [row["row"]["hold"]["state"] for row in craze(world, "ps")["sessions"]] == [
        "interrupted"
    ]
    assert world.run("craze", "ps", "-q").stdout == f"{session}\n"
    assert craze(world, "recover", "--all")["status"] == "recovered"
    assert craze(world, "wait", session)["status"] == "completed"

    recovered = craze(world, "result", session, "--turn", "2")
    assert (recovered["check"]["passed"], recovered["files"]) == (True, ["first", "second"])
    (heard,) = (world.home / ".cache/craze/fake-sessions").iterdir()
    assert "These files had changed by then: first." in heard.read_text()
    assert [(world.workspace / name).read_text() for name in ("first", "queued")] == ["ran\n"] * 2
    assert craze(world, "recover", session)["status"] == "not_interrupted"


def test_the_hub_goes_on_with_a_limited_turn_whose_host_was_killed(world):
    world.config(AGENTS.format(fallback=[]))
    session = craze(world, "new", "--unattended", "limit 3 @resumed sh touch done")["session"]
    wait_until(lambda: DeferredStore().listing().records, "the stored resume")
    end_host(signal.SIGKILL)
    assert craze(world, "wait", session)["status"] == "completed"
    assert (world.workspace / "done").exists()
    wait_until(lambda: not DeferredStore().listing().records, "the record's removal")


@pytest.mark.parametrize("how", [None, signal.SIGKILL])
def test_a_wait_times_out_as_running_and_a_stop_ends_the_limit(world, how):
    world.config(AGENTS.format(fallback=[]))
    session = craze(world, "new", "--unattended", "limit 3600")["session"]
    wait_until(lambda: DeferredStore().listing().records, "the stored resume")
    assert "limited until " in world.run("craze", "ps").stdout
    if how:
        end_host(how)
    assert craze(world, "wait", session, "--timeout", "2s")["status"] == "running"
    assert world.run("craze", "stop", session).returncode == 0
    wait_until(lambda: not live_hosts(), "the host's end")
    assert (state_of(world, session), DeferredStore().listing().records) == ("stopped", ())


def test_a_fallback_finishes_the_turn_and_keeps_the_session(world):
    world.config(AGENTS.format(fallback=["broken", "two"]))
    result = craze(world, "new", "--wait", "limit 3600 @resumed sh touch done")
    assert (result["status"], result["provider"]) == ("completed", "two")
    assert (world.workspace / "done").exists()
    assert [host.provider for host in live_hosts()] == ["two"]
    end_host(signal.SIGTERM)
    assert craze(world, "send", "--wait", result["session"], "again")["provider"] == "two"


@pytest.mark.parametrize(("lists_first", "journal"), [(False, "true"), (True, "false")])
def test_a_session_killed_before_it_was_saved_keeps_its_permissions(world, lists_first, journal):
    world.config(f"journal = {journal}\n" + AGENTS.format(fallback=[]))
    task = "sh touch first; sleep 600 @resumed sh touch second"
    session = craze(world, "new", "--unattended", "--title=Mine", task)["session"]
    wait_until(lambda: saved_row(session) and (world.workspace / "first").exists(), "its turn")
    end_host(signal.SIGKILL)
    saved = saved_row(session)
    remove_sessions([session])
    if lists_first:
        assert "interrupted" in world.run("craze", "ps").stdout
    assert craze(world, "recover", "--all")["status"] == "recovered"
    assert craze(world, "wait", session)["status"] == "completed"
    assert (world.workspace / "second").exists() == (journal == "true")  # It quotes the prompt.
    row = saved_row(session)
    assert (row.session_id, row.saved_launch) == (saved.session_id, saved.saved_launch)
    assert (row.title, row.pinned) == ("Mine", True)


def test_a_recovered_turn_waits_for_a_slot_and_a_wait_for_that_turn(world):
    world.config("max_working = 1\n" + AGENTS.format(fallback=[]))
    task, gate = "sh touch first; sleep 600 @resumed sh echo cut-off >> order", world.fifo()
    cut_off = craze(world, "new", "--unattended", task)["session"]
    wait_until((world.workspace / "first").exists, "the turn's first file")
    end_host(signal.SIGKILL)
    craze(world, "new", "--unattended", f"sh cat {gate}; echo other >> order")
    later = craze(world, "new", "--unattended", "sh echo later >> order")["session"]

    assert craze(world, "recover", "--all")["status"] == "queued"
    assert craze(world, "wait", cut_off, "--timeout", "1s")["status"] == "running"
    assert state_of(world, cut_off) == "interrupted"
    world.release(gate)
    assert [craze(world, "wait", each)["status"] for each in (cut_off, later)] == ["completed"] * 2
    assert (world.workspace / "order").read_text().split() == ["other", "cut-off", "later"]


def test_a_limit_that_is_met_while_the_prompt_is_sent_is_notified(world):
    notes = world.workspace / "notes"
    command = f"[notifications]\ncommand = 'echo $CRAZE_NOTIFY_TITLE >> {notes}'\n"
    world.config(AGENTS.format(fallback=[]) + command)
    notes.touch()
    for prompt in ("limit 3600", "held"):
        craze(world, "new", "--unattended", prompt)
        wait_until(lambda p=prompt: f"limited: {p}" in notes.read_text(), "the notification")


def test_an_attached_tui_follows_a_fallback(world, tmux):
    world.config(AGENTS.format(fallback=["two"]))
    terminal = tmux.start("craze", "--provider", "one")
    terminal.wait_for("│ one │ Fake")
    terminal.type("limit 3600 @resumed sh echo done")
    terminal.keys("Enter")
    terminal.wait_for("exit 0")
    assert "│ two │" in terminal.screen()
    assert "→" not in terminal.screen()


def test_a_session_whose_load_failed_is_still_interrupted(world):
    world.config(AGENTS.format(fallback=[]))
    task = "sh touch first; sleep 600 @resumed sh touch second"
    session = craze(world, "new", "--unattended", task)["session"]
    wait_until(lambda: saved_row(session) and (world.workspace / "first").exists(), "its turn")
    end_host(signal.SIGKILL)
    gate = world.fifo()
    broken = world.program("craze-fake-agent", f"#!/bin/sh\ncat {gate} > /dev/null; exit 1\n")
    failing = world.start("craze", "recover", session)
    [host] = wait_until(lambda: [each for each in live_hosts() if each.socket], "its host")
    with SocketClient(host.socket) as watcher:  # It keeps the failed host from leaving.
        watcher.call("session.attach", sessionId=session, when="now")
        world.release(gate)
        assert failing.finish().returncode == 1
        broken.unlink()
        assert craze(world, "recover", "--all")["status"] == "recovered"
    assert craze(world, "wait", session)["status"] == "completed"
    assert (world.workspace / "second").exists()


def test_a_limited_turn_outlasts_a_load_by_the_hub_that_fails(world):
    world.config(AGENTS.format(fallback=[]))
    session = craze(world, "new", "--unattended", "limit 3600")["session"]
    wait_until(lambda: DeferredStore().listing().records, "the stored resume")
    end_host(signal.SIGKILL)
    world.program("craze-fake-agent", "#!/bin/sh\nexit 1\n")
    assert world.run("craze", "new", "--load", session).returncode == 1
    wait_until(lambda: not live_hosts(), "the host's end")
    assert state_of(world, session) == "limited"
    assert DeferredStore().listing().records
