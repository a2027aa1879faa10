"""Spawning real hosts, and getting one host for a saved session however many ask."""

import os
import signal
import sys

import psutil
import pytest
import trio

from craze.client.reopen import HolderUnreachable, ensure_host, join_or_load, wait_for_holder
from craze.client.spawn import HostFailed, HostRefused, spawn_host
from craze.store.claims import SessionHeld, claim_session
from craze.store.registry import live_hosts
from craze.system import ids
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from tests.cli.hosts import fake_cursor, listed, saved  # noqa: F401
from tests.support.patched_python import patch_python
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fake_cursor")


def request(world, **more):
    spec = LaunchSpec(provider="cursor")
    return HostRequest(host_id=ids.host_id(), workspace=str(world.workspace), spec=spec, **more)


@pytest.fixture
def broken_python(world, monkeypatch):
    """Gives an environment, after which craze's first heavy import runs `source`."""

    def environment(source):
        monkeypatch.setattr(sys, "executable", str(patch_python(world, cattrs=source)))
        return world.environment()

    return environment


@pytest.mark.parametrize("reparent", [False, True])
async def test_a_host_is_detached_and_leaves_nothing_when_ended(world, monkeypatch, reparent):
    (world.workspace / "trio.py").write_text("raise SystemExit('the workspace was imported')")
    monkeypatch.chdir(world.workspace)
    host = spawn_host(request(world), env=world.environment(), reparent=reparent)
    line, pid = await host.ready(), host.process.pid
    [entry] = live_hosts()
    assert (entry.pid, entry.socket, os.getsid(pid)) == (pid, line.socket, pid)
    assert (psutil.Process(pid).ppid() != os.getpid()) == reparent

    await host.end()
    assert (live_hosts(), world.processes()) == ([], [])
    if not reparent:
        wait_until(lambda: not psutil.pid_exists(pid), "the zombie to be reaped")


async def test_a_refused_request_and_a_held_session(world):
    with pytest.raises(HostRefused, match=r"^no saved session nobody"):
        await spawn_host(request(world, load="nobody"), env=world.environment()).ready()
    row = saved(world)
    with claim_session(row.craze_id, "a" * 12), pytest.raises(SessionHeld) as caught:
        await spawn_host(request(world, load=row.id), env=world.environment()).ready()
    assert (caught.value.pid, caught.value.host_id) == (os.getpid(), "a" * 12)
    assert not world.processes()


async def test_a_host_that_dies_names_a_log_with_its_last_words(world, broken_python):
    host = spawn_host(request(world), env=broken_python("raise ImportError('half there')"))
    with pytest.raises(HostFailed, match=f"exited before it was ready; see .*{host.log.name}$"):
        await host.ready()
    assert "half there" in host.log.read_text()


async def test_a_log_with_nothing_in_it_is_not_named(world, broken_python):
    host = spawn_host(request(world), env=broken_python("import os; os._exit(1)"))
    with pytest.raises(HostFailed, match=r"it exited before it was ready$"):
        await host.ready()


async def test_a_host_that_hangs_or_is_not_waited_for_is_ended(world, broken_python):
    env = broken_python("import time; time.sleep(600)")
    with pytest.raises(HostFailed, match="did not answer"):
        await spawn_host(request(world), env=env).ready(within=0.1)
    with trio.move_on_after(0.1):
        await spawn_host(request(world), env=env).ready()
    assert not world.processes()


async def test_ten_callers_get_one_host_and_a_later_one_outlives_a_kill(world):
    row, found = saved(world), []

    async def caller():
        found.append(await ensure_host(row, env=world.environment()))

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(caller)
    [entry], [spawned] = live_hosts(), [each.spawned for each in found if each.spawned]
    assert [each.host_id for each in found] == [entry.host_id] * 10
    wait_until(lambda: len(world.processes("craze serve")) == 1, "the winner alone")

    os.kill(spawned.process.pid, signal.SIGKILL)
    assert (await ensure_host(row, env=world.environment())).host_id != entry.host_id


async def test_a_cancelled_caller_leaves_the_host_to_the_others(world):
    row = saved(world)
    with trio.CancelScope() as scope:
        scope.cancel()
        await ensure_host(row, env=world.environment())
    [entry] = wait_until(live_hosts, "the host")
    assert (await ensure_host(row, env=world.environment())).host_id == entry.host_id


async def test_a_leaving_host_is_waited_for(world, autojump_clock):
    row = saved(world)

    async def leave(task_status):
        with listed(craze_session_id=row.craze_id, stopping=True, pid=2**22 + 1):
            task_status.started()
            await trio.sleep(20)

    async def load():
        return trio.current_time()

    async with trio.open_nursery() as nursery:
        await nursery.start(leave)
        assert await join_or_load(row, load) == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize(
    ("holder", "why"), [("unlisted", "no control socket"), ("listed", "another session")]
)
async def test_a_holder_that_cannot_be_attached_to(world, autojump_clock, holder, why):
    row = saved(world)
    with listed() as other, claim_session(row.craze_id, unlisted := ids.host_id()):

        async def load():
            host_id = other.host_id if holder == "listed" else unlisted
            raise SessionHeld(row.craze_id, os.getpid(), host_id)

        with pytest.raises(HolderUnreachable) as caught:
            await join_or_load(row, load)
    running = f"that session is already running (pid {os.getpid()})"
    assert str(caught.value) == f"{running} — it serves {why}"


async def test_a_process_that_outlives_its_claim_is_not_waited_for(world, autojump_clock):
    row, host_id = saved(world), ids.host_id()
    claim_session(row.craze_id, host_id).release()
    assert await wait_for_holder(SessionHeld(row.craze_id, os.getpid(), host_id)) is None
