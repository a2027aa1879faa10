"""A session's permissions from the command line: the default, changes, and attaching."""

import json

import pytest

from craze.host.index_row import restored_spec
from protocol.control.launch import LaunchSpec
from tests.cli.hosts import fake_cursor  # noqa: F401

pytestmark = pytest.mark.usefixtures("fake_cursor")


@pytest.mark.long
def test_the_default_changes_and_an_attach_that_asks_for_more(world, tmux):
    def craze(*words, code=0):
        done = world.run("craze", *words)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    world.config('provider = "cursor"\npermissions = "prompt"')
    session = json.loads(craze("new", "--json"))["session"]["sessionId"]
    craze("send", "--wait", session, "run permission", code=4)
    craze("cancel", session)
    craze("update", session, "--permissions", "bypass")
    craze("send", "--wait", session, "run permission")

    terminal = tmux.start("craze", "-c", "--profile", "read-only", "--sandbox", size=(200, 10))
    assert terminal.wait_for_exit() == 1
    said = terminal.tmux("capture-pane", "-p", "-J", "-S", "-")
    assert "already running without --profile read-only and --sandbox" in said

    craze("stop", session)
    craze("update", session, "--permissions", "standard")
    assert "permissions  standard\n" in craze("info", session)
    craze("send", "--wait", session, "run permission", code=4)
    assert " standard " in craze("ps", "--wide")


def test_prompt_returns_a_plan_under_plan_and_approves_nothing(world):
    done = world.run(
        "craze", "prompt", "--plan", "--json", "--follow-up=run permission", "run plan"
    )
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    [plan] = [line for line in lines if line["type"] == "plan"]
    assert (done.returncode, plan.get("accepted"), bool(plan["plan"])) == (0, None, True)
    assert "rejected" in done.stderr


@pytest.mark.parametrize(
    ("saved", "given", "permissions"),
    [
        (LaunchSpec(permission_mode="bypass"), LaunchSpec(profile="standard"), "standard"),
        (LaunchSpec(permission_mode="prompt"), LaunchSpec(profile="standard"), "prompt"),
        (LaunchSpec(profile="read-only"), LaunchSpec(permission_mode="bypass"), "read-only"),
    ],
)
def test_a_load_gets_at_least_the_limit_that_its_flags_ask_for(saved, given, permissions):
    assert restored_spec(saved, given).permissions == permissions
