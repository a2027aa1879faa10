"""Real agents against the limit replies of the lab's model, and recovered after a kill."""

import json
import os
import signal
import time

import pytest
import tomlkit

from craze.store.registry import live_hosts
from protocol.times import parse_time
from tests.agents_real.hosted import PATIENCE, Hosted
from tests.support.repository import repository
from tests.support.waiting import wait_until


def start(world, prompt):
    session = Hosted(world)
    done = world.run("craze", "new", "--unattended", "--json", prompt)
    session.id = json.loads(done.stdout)["session"]
    return session


def hold_of(world, session):
    def read():
        time.sleep(1)
        details = json.loads(world.run("craze", "info", session.id, "--json").stdout)
        assert details["state"] in ("starting", "working", "limited"), details
        return details["hold"]

    return wait_until(read, "the limit", within=PATIENCE)


@pytest.mark.parametrize("name", ["claude", "codex", "claude-cli", "codex-cli"])
def test_a_limit_is_waited_out_until_its_reset(world, lab, name):
    lab.configure(name, subscription=True)
    resets_at = int(time.time()) + 25
    session = start(world, f"LIMIT: {resets_at}")
    session.command("send", "RECALL:")
    # The agents give the minute of the reset, and not its second.
    assert resets_at <= parse_time(hold_of(world, session)["until"]) < resets_at + 60
    assert session.wait()["status"] == "completed"
    result = session.wait()
    assert (result["status"], result["number"]) == ("completed", 2), result
    assert "A usage limit stopped this work" in result["message"]


def test_codex_takes_over_from_claude(world, lab):
    agents = {n: {"command": lab.command(n), "env": lab.env(n)} for n in ("claude", "codex")}
    agents["claude"]["fallback"] = ["codex"]
    world.config(tomlkit.dumps({"provider": "claude", "agents": agents}))
    session = Hosted(world)
    assert session.new("SAY: the code word is heron")["provider"] == "claude"
    result = session.send(f"LIMIT: {int(time.time()) + 3600}")
    assert (result["status"], result["provider"]) == ("completed", "codex"), result
    assert "taking over" not in world.run("craze", "ps").stdout  # Codex's title for its briefing.
    assert "heron" in json.dumps(lab.model_requests("codex"))


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_killed_turn_is_recovered(world, lab, name):
    lab.configure(name)
    repository(world.workspace, {"README": "shop\n"})
    session = start(
        world, "RUN: echo ran >> first\nRUN: touch second; until test -e go; do sleep 2; done"
    )
    wait_until((world.workspace / "second").exists, "the second command", within=PATIENCE)
    os.kill(live_hosts()[0].pid, signal.SIGKILL)
    wait_until(lambda: not live_hosts(), "the host's end")
    session.command("recover")
    assert session.wait()["status"] == "completed"
    assert "had changed by then: first, second." in json.dumps(lab.model_requests(name))
    assert (world.workspace / "first").read_text() == "ran\n"
