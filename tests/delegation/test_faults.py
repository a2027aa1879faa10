"""What can befall a host, and what a script then sees."""

import json
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

import craze
from craze.store.registry import live_hosts
from craze.system.processes import is_running
from protocol.control.commands import Cancel, Prompt, SetTitle, Stop
from protocol.control.notifications import EventArrived
from tests.delegation.delegator import read
from tests.support.patched_python import patch_python
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("number", "said"),
    [(signal.SIGTERM, "the session ended"), (signal.SIGKILL, "its host died")],
    ids=["TERM", "KILL"],
)
@pytest.mark.long
def test_a_signalled_host_leaves_no_grandchild_and_its_waiter_is_told(user, world, number, said):
    waiter = user.start_new("run stubborn-child")
    grandchild = int(wait_until(lambda: child_pid(user), "the grandchild's pid"))
    user.host.send_signal(number)
    error = read(waiter.finish(), 1)["error"]
    reload = f"(craze send {user.short} <prompt> reloads it) (handle {error['handle']})"
    assert error["message"].endswith(f"{said} {reload}")
    world.wait_for_no_processes()
    assert not is_running(grandchild)


def child_pid(user):
    last = user.snapshot.main.entries[-1]
    return last.kind == "assistant" and last.text.removeprefix("child ")


def test_a_runtime_directory_too_long_for_a_socket_is_named(user, world):
    long = str(world.runtime_dir / "x").ljust(150, "x")
    error = user.json("new", "--wait", "task", env={"CRAZE_RUNTIME_DIR": long}, exits=1)["error"]
    assert "CRAZE_RUNTIME_DIR" in error["message"]
    assert "100" in error["message"]
    world.wait_for_no_processes()


def test_a_runtime_directory_deleted_mid_turn_loses_nothing(user, world):
    fifo = world.fifo()
    first = user.start_new(f"hold {fifo}")
    shutil.rmtree(world.runtime_dir)
    queued = user.json("send", user.short, "second")
    assert (queued["status"], queued["position"]) == ("queued", 1)
    world.release(fifo)
    assert read(first.finish(), 0)["message"] == f"echo: hold {fifo}"
    user.wait_for_text("echo: second")


def test_a_host_outlives_the_files_that_it_was_started_from(user, world):
    install, source = world.root / "patches", Path(craze.__file__).parent.parent
    python = patch_python(world)
    for package in ("actors", "craze", "protocol"):
        shutil.copytree(source / package, install / package)
    user.new("first")
    host, log = user.host, next(world.home.rglob(f"{user.entry.host_id}.log"))
    assert host.cmdline()[0] == str(python)
    shutil.rmtree(install)

    user.call(SetTitle("漢字"))
    for script in ("diff", "ask", "todos", "task", "permission", "hang-ack"):
        user.call(Prompt("queue", f"run {script}"))
    user.wait_for_text("ack: ")
    user.call(Cancel())
    user.call(Prompt("queue", "run crash"))
    wait_until(lambda: user.snapshot.main.entries[-1].kind == "error", "the agent's crash")
    assert user.send("last")["message"] == "echo: last"
    assert user.host == host
    user.call(Stop())
    world.wait_for_no_processes()
    assert "Traceback" not in log.read_text()


@pytest.mark.long
def test_a_reload_after_the_idle_exit_restores_mode_model_and_permissions(user, world):
    user.configure("settings", 'host_idle_exit_unattended = "1ms"')
    first = user.new("--plan", "--no-force", "--model", "fake-small", "task")["message"]
    assert "mode=plan model=fake-small" in first
    world.wait_for_no_processes()
    user.configure("settings")
    assert user.send("task")["message"] == first
    assert user.snapshot.settings.mode == "plan"
    assert user.visit(permission_mode) == "prompt"


async def permission_mode(session):
    return session.row.permission_mode


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_is_reported_and_the_session_goes_on(user, world):
    user.new("first")
    room = user.journal.stat().st_size + 10
    user.host.rlimit(psutil.RLIMIT_FSIZE, (room, room))
    fifo = world.fifo()
    command = user.start("send", user.short, "--wait", f"hold {fifo}")
    note = user.wait_for_text("file too large")
    world.release(fifo)
    result = read(command.finish(), 0)
    assert (result["message"], result["notes"]) == (f"echo: hold {fifo}", [note])
    assert user.send("later")["notes"] == [note]


def test_after_a_kill_the_journal_holds_all_that_was_seen_and_send_carries_on(user):
    owner = user.start_new("tick 100000 1")
    user.call(Prompt("queue", "never run"))
    host, path, seen = user.host, user.journal, []

    async def watch_until_killed(session):
        def observe(update):
            if isinstance(update, EventArrived):
                seen.append((update.seq, update.event.text))
                if len(seen) == 20:
                    host.kill()

        await session.attach(observe)
        await session.over()

    user.visit(watch_until_killed)
    handle = read(owner.finish(), 1)["error"]["handle"]
    lines = [json.loads(line) for line in path.read_text().split("\n")[:-1]]
    assert set(seen) <= {
        (each["seq"], each["event"].get("text")) for each in lines if "seq" in each
    }

    with path.open("a") as journal:
        journal.write('{"type":"event","seq":99999,"eve')
    torn = path.read_bytes()
    assert user.send("next")["message"] == "echo: next"
    assert "never sent" in user.wait_for_text("never run")
    assert (user.prompts, path.read_bytes()) == (["tick 100000 1", "next"], torn)
    cut_off = user.json("wait", user.short, "--from", handle, exits=3)
    assert cut_off["error"] == "the session's host died before the turn ended"
    assert len(live_hosts()) == 1
