"""The hub as a process: races, kills, and a machine that changes under it."""

import json
import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
import trio

from craze.client import hub_finder
from craze.client.machines.machine import LOCAL
from craze.client.roster.from_hubs import open_rosters
from craze.store.hub_record import read_hub_record
from craze.store.paths import cache_path
from craze.store.registry import live_hosts
from craze.system.processes import is_running
from tests.support.patched_python import patch_python
from tests.support.waiting import DEADLINE, wait_until

HUB = "-m craze hub"


@pytest.mark.long
def test_twenty_racing_ps_make_one_hub(world):
    racers = [world.start("craze", "ps", "--json") for _ in range(20)]
    answers = [json.loads(racer.finish().stdout) for racer in racers]
    hub_id = wait_until(read_hub_record, "the hub's record").hub_id
    # On a slow enough machine, one gives up waiting and reads the hosts itself.
    assert {answer["epoch"] for answer in answers} - {""} <= {hub_id}
    wait_until(lambda: len(world.processes(HUB)) == 1, "any hub that lost to leave")
    (log,) = cache_path("host-logs").glob("hub-*.log")
    assert log.read_text().count(" of craze ") == 1
    second = world.run("craze", "hub")
    assert (second.returncode, second.stderr) == (
        1,
        f"craze hub: a hub is already running (pid {read_hub_record().pid})\n",
    )


@pytest.mark.long
def test_a_hub_killed_before_its_host_is_listed_still_makes_one_session(craze, world):
    gate = world.fifo()
    # The first host stops at its very start, before it can have written anything.
    patch_python(
        world,
        sitecustomize="import os, sys\n"
        f"if 'serve' in sys.orig_argv and not os.path.exists('{gate}.taken'):\n"
        f"    open('{gate}.taken', 'w').close(); os.read(os.open('{gate}', os.O_RDONLY), 1)\n",
    )
    new = world.start("craze", "new", "--json", "hello")
    wait_until(Path(f"{gate}.taken").exists, "the first host")
    (first,) = world.processes("craze serve")
    os.kill(craze.hub_pid, signal.SIGKILL)
    created = json.loads(new.finish().stdout)
    world.release(gate)
    wait_until(lambda: not is_running(first.pid), "the first host to give way")
    assert [entry.craze_session_id for entry in live_hosts()] == [created["session"]["sessionId"]]
    assert created["prompt"] == "accepted"


def test_a_hub_killed_while_the_agent_starts_still_makes_one_session(craze, world):
    gate = world.fifo()
    slow = {"CRAZE_FAKE_SCRIPT": "slow-init", "CRAZE_FAKE_GATE": gate}
    new = world.start("craze", "new", "hello", env=slow)
    (entry,) = wait_until(live_hosts, "the host")
    os.kill(craze.hub_pid, signal.SIGKILL)
    world.release(gate)
    assert new.finish().stdout == (
        f"started {entry.craze_session_id[-8:]} in {world.workspace}\n"
        "the prompt may not have reached it\n"
    )
    assert [each.host_id for each in live_hosts()] == [entry.host_id]


def test_a_wedged_hub_is_replaced_and_an_idle_one_leaves_nothing(inline, world, monkeypatch):
    inline("ps")
    os.kill(wedged := inline.hub_pid, signal.SIGSTOP)
    with monkeypatch.context() as impatient:
        impatient.setattr(hub_finder, "HELLO_SECONDS", 0.05)
        with pytest.raises(hub_finder.NoHubRunning):
            trio.run(lambda: hub_finder.reach_hub(start=False))
    assert not is_running(wedged)
    idle = world.run("craze", "hub", env={"CRAZE_HUB_IDLE": "50ms"})
    assert (idle.returncode, idle.stderr.endswith("stopping: idle\n")) == (0, True)
    assert (read_hub_record(), list(world.runtime_dir.glob("*/*"))) == (None, [])


async def test_a_followed_roster_outlasts_the_hub(craze, world, monkeypatch):
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)

    async def titled(title):
        with trio.fail_after(DEADLINE):
            await rosters.wait_for(
                lambda all_: [row.session and row.session.title for row in all_[0].rows] == title
            )

    async with open_rosters([LOCAL]) as rosters:
        session = await trio.to_thread.run_sync(craze.new, "--title", "first")
        await titled(["first"])
        os.kill(craze.hub_pid, signal.SIGKILL)
        os.kill(session["host"]["pid"], signal.SIGKILL)
        await titled([])
        assert rosters.value[0].trouble == ""


def test_a_session_made_with_no_force_still_asks_after_a_stop_and_a_send(inline, world):
    world.env["CRAZE_FAKE_SESSION_ID"] = "same"  # Nor may another session's row replace its own.
    session = inline.new("--no-force", "hello")["sessionId"]
    inline("wait", session)
    inline("stop", session)
    inline("stop", inline.json("new", "--wait", "hello")["session"])
    code, stdout, _ = inline.outcome("send", session, "--wait", "--json", "run permission")
    assert (code, json.loads(stdout)["status"]) == (4, "needs_input")


def test_mode_model_and_permissions_come_back_with_a_reopen(inline, world):
    session = inline.json("new", "--wait", "--plan", "--no-force", "--model", "fake-small", "hi")
    inline("stop", session["session"])
    row = inline.json("new", "--load", session["short"])["session"]["row"]
    assert (row["permissionMode"], row["model"]) == ("prompt", "fake-small")
    assert "mode=plan" in inline("send", session["short"], "--wait", "run settings")


def test_a_runtime_directory_that_is_too_long_is_named(inline, world):
    code, _, stderr = inline.outcome("new", env={"CRAZE_RUNTIME_DIR": "/tmp/" + "x" * 145})
    assert (code, stderr.count("\n")) == (1, 1)
    assert "limit of 100: set CRAZE_RUNTIME_DIR" in stderr


@pytest.mark.long
def test_the_runtime_directory_is_deleted_in_mid_turn(inline, world):
    session, hub = inline.new("hold", gate := world.fifo()), inline.hub_pid
    shutil.rmtree(world.runtime_dir)
    wait_until(lambda: len(list(world.runtime_dir.glob("*/*.sock"))) == 2, "both to bind again")
    assert session["sessionId"][-8:] in inline("ps")
    world.release(gate)
    assert "echo: hold" in inline("wait", session["sessionId"])
    assert inline.hub_pid == hub


def second_install(folder):
    """A virtual environment made of links to this one's packages."""
    packages = folder / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    packages.mkdir(parents=True)
    ours = [Path(__file__).parents[2] / name for name in ("actors", "craze", "protocol")]
    theirs = [
        each for each in Path(sysconfig.get_path("purelib")).iterdir() if each.suffix != ".pth"
    ]
    for package in {each.name: each for each in (*theirs, *ours)}.values():
        (packages / package.name).symlink_to(package)
    (folder / "pyvenv.cfg").write_text(f"home = {Path(sys.executable).resolve().parent}\n")
    (folder / "bin").mkdir()
    (folder / "bin" / "python").symlink_to(Path(sys.executable).resolve())
    return folder / "bin" / "python"


def test_an_install_is_removed_under_a_live_hub_and_host(inline, world):
    python = second_install(world.root / "old")
    started = world.run(python, "-m", "craze", "new", "--json")
    session = json.loads(started.stdout)["session"]
    assert psutil.Process(session["host"]["pid"]).cmdline()[0] == str(python)
    shutil.rmtree(world.root / "old")
    wide = "漢字" * 200
    assert wide in inline("send", session["sessionId"], "--wait", wide)
    assert "漢字" in inline("ps")
    code, _, stderr = inline.outcome("new")
    assert (code, f"upgrade: stop this hub with kill {inline.hub_pid} " in stderr) == (1, True)
    inline("stop", session["sessionId"])
