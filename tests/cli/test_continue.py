"""How `craze`, `craze -c` and `craze -r` come by their session."""

import os
from contextlib import asynccontextmanager

import pytest

from craze.cli.flags.launch import SessionFlags
from craze.cli.open_tui import open_launcher
from craze.cli.resolved_flags import resolve_flags
from craze.client.session import open_session
from craze.errors import Failure, UsageError
from craze.store.config import load_config
from craze.store.index import read_index
from craze.store.registry import live_hosts
from protocol.control.launch import LaunchSpec
from tests.cli.hosts import fake_cursor, saved  # noqa: F401
from tests.support.patched_python import patch_python
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("fake_cursor")


def launcher_for(world, *, continue_=False, resume=False, **flags):
    settings = resolve_flags(SessionFlags(workspace=str(world.workspace), **flags))
    return open_launcher(settings, continue_=continue_, resume=resume)


@asynccontextmanager
async def come_up(opened):
    async with opened as launched, open_session(launched.dialer, "tui") as session:
        await session.attach()
        launched.keep()
        yield launched, session.mirror.info


async def test_nothing_to_continue(world, monkeypatch):
    saved(world, cwd="/elsewhere")
    saved(world, launch=LaunchSpec(unattended=True))
    monkeypatch.setenv("CRAZE_PROVIDER", "grok")
    nothing = f"no session to continue in {world.workspace}"
    for provider, ending in [
        (None, " (1 sub-agent session here: craze -r lists them)"),
        (" ", " (1 sub-agent session here: craze -r lists them)"),
        ("grok", " for provider grok"),
    ]:
        with pytest.raises(Failure) as caught:
            async with launcher_for(world, continue_=True, provider=provider):
                pass
        assert (str(caught.value), caught.value.exit_code) == (nothing + ending, 1)


async def test_a_native_row_refuses_an_agent_binary_before_anything_is_written(world):
    saved(world, "native", craze_id="")
    with pytest.raises(UsageError, match=r"^--agent-bin cannot be used with provider native"):
        async with launcher_for(world, continue_=True, agent_bin="x"):
            pass
    assert (read_index()[0].craze_id, world.processes()) == ("", [])


async def test_a_load_keeps_its_own_provider_and_permissions_and_is_then_attached_to(world):
    world.config('provider = "grok"')
    row = saved(world, launch=LaunchSpec(permission_mode="prompt"))
    async with launcher_for(world, continue_=True) as one, come_up(one.first()) as (first, info):
        assert (info.session_id, info.provider.name) == (row.craze_id, "cursor")
        assert (first.spawned, info.permission_mode) == (True, "prompt")
    [entry] = live_hosts()
    note = f"that session is already running (pid {entry.pid}); attached to it"
    for flags, notes in [
        ({}, []),
        ({"model": "m", "provider": ""}, [f"{note} (ignored: --model, --provider)"]),
    ]:
        async with launcher_for(world, continue_=True, **flags) as two, two.first() as again:
            assert (again.host_id, again.spawned, two.notes) == (entry.host_id, False, notes)
    assert (live_hosts()[0].pid, load_config().provider) == (entry.pid, "grok")


async def test_a_host_that_is_up_before_the_screen_is_still_this_launchs_own(world):
    saved(world)
    async with launcher_for(world, continue_=True, effort="high") as launcher:
        [entry] = wait_until(live_hosts, "the host that is started early")
        async with launcher.first() as launched:
            launched.keep()
    assert (launched.spawned, launcher.notes) == (True, [])
    assert [each.host_id for each in live_hosts()] == [entry.host_id]


async def test_a_host_whose_session_never_came_up_is_stopped(world):
    async with launcher_for(world, provider="cursor") as launcher, launcher.first():
        assert len(live_hosts()) == 1
    assert not world.processes()
    async with launcher_for(world, provider="cursor"):
        wait_until(lambda: world.processes("craze serve"), "the host that is started early")
    assert not world.processes()


async def test_a_host_that_cannot_come_up_names_the_cause_and_the_way_round(world, monkeypatch):
    monkeypatch.setenv("CRAZE_RUNTIME_DIR", "relative")
    ending = r"must be an absolute path; CRAZE_DETACH=0 runs sessions inside craze instead$"
    with pytest.raises(Failure, match=ending):
        async with launcher_for(world) as launcher, launcher.start():
            pass


async def test_what_a_picked_provider_gets_of_the_command_line(world):
    async with launcher_for(world, agent_bin="/my/agent", model="m") as launcher:
        own, other, demo = map(launcher.new_request, ("", "grok", "demo"))
        with pytest.raises(UsageError, match="--agent-bin cannot be used"):
            launcher.new_request("native")
    assert (own.spec.provider, own.agent_bin, own.remember_provider) == (
        "cursor",
        "/my/agent",
        True,
    )
    assert (other.spec.model, other.agent_bin, other.remember_provider) == ("m", "", True)
    assert not demo.remember_provider


@pytest.mark.parametrize(("switch", "listed"), [("detach", 1), ("control_socket", 0)])
async def test_a_session_in_process_ends_with_its_block(world, switch, listed):
    world.config(f"{switch} = false")
    row = saved(world)
    async with launcher_for(world, resume=True) as launcher:
        assert (launcher.saved_rows, launcher.detached) == ([row], False)
        async with come_up(launcher.load(row)) as (launched, _):
            assert launched.in_process
            assert [entry.pid for entry in live_hosts()] == [os.getpid()] * listed
    assert (live_hosts(), world.processes()) == ([], [])


def test_the_host_is_spawned_before_the_screen_is_imported(world, tmux):
    gate = world.fifo()
    patch_python(world, urwid=f"open({str(gate)!r}).read(1); raise KeyboardInterrupt")
    terminal = tmux.start("craze", "--provider", "cursor")
    wait_until(live_hosts, "the host")
    world.release(gate)
    assert terminal.wait_for_exit() == 1
    assert not live_hosts()


def test_a_closed_terminal_keeps_the_session_and_exit_ends_it(world, tmux):
    env = {"HERDR_ENV": "1", "HERDR_SOCKET_PATH": world.root / "none", "HERDR_PANE_ID": "1"}
    first = tmux.start("craze", "--provider", "cursor", env=env)
    first.wait_for("cursor")
    first.type("run env\r")
    assert "HERDR_ENV" not in first.wait_for("HERDR_PANE_ID")
    [entry] = live_hosts()
    first.kill()
    world.wait_for_no_processes("--provider")

    again, viewer = tmux.start("craze", "-c", "--fast"), tmux.start("craze", "attach")
    for terminal in (again, viewer):
        terminal.wait_for("HERDR_PANE_ID")
    viewer.type("/exit\r")
    assert viewer.wait_for_exit() == 0
    world.wait_for_no_processes("craze serve")
    again.keys("C-d")
    assert again.wait_for_exit() == 0
    said = again.tmux("capture-pane", "-p", "-J", "-S", "-")
    assert f"(pid {entry.pid}); attached to it (ignored: --fast)" in said


async def test_a_second_craze_in_process_attaches(world):
    world.config("detach = false")
    saved(world)
    async with (
        launcher_for(world, continue_=True) as one,
        come_up(one.first()) as (first, _),
        launcher_for(world, continue_=True, fast=True) as two,
        two.first() as second,
    ):
        assert second.host_id == first.host_id
    running = f"that session is already running (pid {os.getpid()})"
    assert two.notes == [f"{running}; attaching (ignored: --fast)"]
